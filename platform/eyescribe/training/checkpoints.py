"""What a worker stores: its whole state after each epoch, and the weights of the best."""

import json
import tempfile
from pathlib import Path

import ray.train

from eyescribe.bundle import ENCODER
from eyescribe.training.job import IMAGE_PROFILE, PREDICTIONS, Epoch
from eyescribe.training.tasks import Samples
from eyescribe.training.worker import Worker
from eyescribe.training.workspace import History
from eyescribe_data.documents import parse_json
from eyescribe_data.storage import Location
from eyescribe_models.weights import (
    dump_moments,
    dump_scale,
    dump_weights,
    load_moments,
    load_scale,
    load_weights,
)

_WEIGHTS, _MOMENTS, _EPOCH = "weights.safetensors", "moments.safetensors", "epoch.json"
_SCALE, _AVERAGE = "loss-scale.json", "average.safetensors"


def save_state(worker: Worker, epoch: Epoch) -> None:
    """All ranks call this. It returns once a restart would find the checkpoint."""
    if worker.rank == 0:
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, _WEIGHTS).write_bytes(dump_weights(worker.model))
            Path(folder, _MOMENTS).write_bytes(dump_moments(worker.optimizer))
            Path(folder, _SCALE).write_bytes(dump_scale(worker.stepper.scaler))
            if worker.average:
                Path(folder, _AVERAGE).write_bytes(dump_weights(worker.average))
            Path(folder, _EPOCH).write_text(History(epochs=[epoch]).model_dump_json(), "utf-8")
            checkpoint = ray.train.Checkpoint.from_directory(folder)
            ray.train.report({}, checkpoint, f"epoch-{epoch.number}")
    else:
        ray.train.report({})
    ray.train.get_all_reported_checkpoints()


def restore_state(worker: Worker) -> Epoch | None:
    """The last finished epoch, if there is one."""
    checkpoint = ray.train.get_checkpoint()
    if checkpoint is None:
        return None
    with checkpoint.as_directory() as folder:
        load_weights(worker.model, Path(folder, _WEIGHTS).read_bytes())
        load_moments(worker.optimizer, Path(folder, _MOMENTS).read_bytes())
        load_scale(worker.stepper.scaler, Path(folder, _SCALE).read_bytes())
        if worker.average:
            load_weights(worker.average, Path(folder, _AVERAGE).read_bytes())
        return parse_json(History, Path(folder, _EPOCH).read_bytes(), checkpoint.path).epochs[0]


def save_best(worker: Worker, folder: Location, samples: Samples) -> None:
    (folder / worker.task.file).write(dump_weights(worker.task.model))
    if worker.model.encoder:
        (folder / ENCODER).write(dump_weights(worker.model.encoder))
    (folder / IMAGE_PROFILE).write(worker.image_profile().model_dump_json().encode())
    ids = [entry.id for entry in worker.job.validation]
    (folder / PREDICTIONS).write(json.dumps({"id": ids} | samples).encode())
