"""Latency, throughput and memory of `eyescribe serve`, on loopback.

The model is CMN at its published size on ResNet-18, with random weights that always write 60
tokens by a beam of 3. One replica runs it on one thread.
"""

import io
import json
import signal
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import psutil
import requests
import torch

from commands import scratch_home, start
from eyescribe import Predictor
from eyescribe.cluster.local import free_port
from eyescribe.inference.bundle import ENCODER, GENERATOR, METADATA, BundleMetadata, TrainingData
from eyescribe.inference.predictor import Writer
from eyescribe.recipes.loading import load_recipe
from eyescribe_data import phantoms
from eyescribe_data.images import decode
from eyescribe_models.encoder import ImageEncoder
from eyescribe_models.inputs import EOS
from eyescribe_models.weights import dump_weights

BATCH_SIZES = (1, 16)
REQUESTS_BY_CLIENTS = {1: 30, 8: 64, 32: 128}
PAIRS = 60
SOAK_ROUNDS, SOAK_REQUESTS = 8, 250
PROCESSES = {"proxy": "ProxyActor", "gateway": ":gateway", "replica": ":models"}


def write_bundle(folder: Path) -> None:
    torch.manual_seed(0)
    recipe = load_recipe("cmn", ["encoder.name=resnet18", "text.max_length=60"])
    metadata = BundleMetadata(
        recipe=recipe,
        dataset=TrainingData(name="random", version=1, fingerprint="", synthetic=True),
        channels=512,
        language="en",
        dictionary=[],
        vocabulary=[f"word{n}" for n in range(756)],
    )
    generator = Writer(metadata).model
    generator.get_parameter("classify.bias").data[EOS] = -1e4
    (folder / GENERATOR).write_bytes(dump_weights(generator))
    (folder / ENCODER).write_bytes(dump_weights(ImageEncoder("resnet18", 224)))
    (folder / METADATA).write_text(metadata.model_dump_json())


def scan() -> bytes:
    """Of a scanner's size."""
    file = io.BytesIO()
    decode(next(iter(phantoms.generate(1, "en"))).images[0]).resize((640, 480)).save(file, "JPEG")
    return file.getvalue()


@contextmanager
def service(bundle: Path, batch_size: int) -> Iterator[tuple[str, psutil.Process]]:
    flags = f"--port={free_port()}", f"--set=batch_size={batch_size}", "--set=max_replicas=1"
    with scratch_home() as home, start(home, "serve", str(bundle), *flags, "--json") as process:
        try:
            ready = json.loads(process.stdout.readline())
            yield f"{ready['url']}/v1/models/{ready['models'][0]}/reports", process
        finally:
            process.send_signal(signal.SIGINT)


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def post(url: str, image: bytes) -> None:
    requests.post(url, files={"image": image}, timeout=300).raise_for_status()


def load(ask: Callable[[], None], clients: int, count: int) -> dict[str, float]:
    """Each client sends its next request when it has its answer."""
    started = time.perf_counter()
    with ThreadPoolExecutor(clients) as pool:
        latencies = list(pool.map(seconds, [ask] * count))
    rate, (p50, p95) = count / (time.perf_counter() - started), np.percentile(latencies, [50, 95])
    return {"p50_s": round(p50, 3), "p95_s": round(p95, 3), "requests_a_second": round(rate, 2)}


def overhead(ask: Callable[[], None], alone: Callable[[], object]) -> dict[str, float]:
    """In turns, so that both meet the same state of the machine."""
    pairs = [(seconds(alone), seconds(ask)) for _ in range(1 + PAIRS)][1:]
    return {
        "predictor_ms": round(1000 * statistics.median(own for own, _ in pairs)),
        "added_ms": round(1000 * statistics.median(served - own for own, served in pairs)),
    }


def private_mib(command: psutil.Process) -> dict[str, int]:
    """Without shared pages, which Ray's object store would count once for each process."""
    titled = {" ".join(child.cmdline()): child for child in command.children(recursive=True)}
    return {
        name: child.memory_full_info().uss >> 20
        for name, mark in PROCESSES.items()
        for title, child in titled.items()
        if title.startswith("ray::") and mark in title
    }


def show(**figures: object) -> None:
    print(json.dumps(figures), flush=True)


def main() -> None:
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as folder:
        bundle, image = Path(folder), scan()
        write_bundle(bundle)
        for batch_size in BATCH_SIZES:
            with service(bundle, batch_size) as (url, process):
                ask = partial(post, url, image)
                for clients, count in REQUESTS_BY_CLIENTS.items():
                    show(batch_size=batch_size, clients=clients, **load(ask, clients, count))
                if batch_size == BATCH_SIZES[-1]:
                    show(**overhead(ask, partial(Predictor(bundle, device="cpu").predict, image)))
                    show(requests=0, **private_mib(process))
                    for done in range(1, SOAK_ROUNDS + 1):
                        load(ask, max(REQUESTS_BY_CLIENTS), SOAK_REQUESTS)
                        show(requests=done * SOAK_REQUESTS, **private_mib(process))


if __name__ == "__main__":
    main()
