"""A comparison as an MLflow run."""

import re
import tempfile
import time
import uuid
from collections.abc import Mapping
from pathlib import Path

from mlflow.entities import Metric

from eyescribe.comparison.results import Comparison
from eyescribe.leases import Leases
from eyescribe.settings import Settings
from eyescribe.tracking.experiment import Experiment
from eyescribe.tracking.layout import LEASE_TAG
from eyescribe_data.store import Dataset

LOGGED = ("bleu4", "meteor", "rouge_l", "cider", "finding_f1")
NAME_CHARACTERS = 200


def log_comparison(
    settings: Settings, dataset: Dataset, comparison: Comparison, files: Mapping[str, bytes]
) -> str:
    """Returns the run's id."""
    experiment, split = Experiment(settings, dataset), comparison.split
    params = {"split": split, "tables": "; ".join(table.title for table in comparison.tables)}
    lease = f"comparison-{uuid.uuid4().hex}"
    tags = {"eyescribe.tokens": comparison.tokens, LEASE_TAG: lease}
    values = {
        f"{_name(row.name)}/{split}_{key}": cell.value
        for table in comparison.tables
        for row in table.rows
        for key, cell in row.scores.items()
        if key in LOGGED and cell.value is not None
    }
    client, now, status = experiment.client, int(time.time() * 1000), "FAILED"
    with Leases(settings).hold(lease), tempfile.TemporaryDirectory() as folder:
        run_id = experiment.new_run(f"comparison on {split}", params, tags, "evaluation")
        try:
            client.log_batch(run_id, [Metric(key, value, now, 0) for key, value in values.items()])
            for name, content in files.items():
                Path(folder, name).write_bytes(content)
            client.log_artifacts(run_id, folder)
            status = "FINISHED"
        finally:
            client.set_terminated(run_id, status)
    return run_id


def _name(row: str) -> str:
    """In the characters that MLflow allows."""
    return re.sub(r"\W+", "-", row).strip("-")[-NAME_CHARACTERS:] or "row"
