"""What was trained on a dataset version."""

from dataclasses import dataclass
from functools import partial
from typing import Any

from mlflow.entities import ViewType

from eyescribe.settings import Settings
from eyescribe.tracking.client import every_result, open_client
from eyescribe.tracking.layout import CONTINUES_TAG, DATASET_TAG


@dataclass(frozen=True)
class Lineage:
    runs: dict[str, str]
    """Their names, by id."""
    models: list[dict[str, Any]]
    """The registered versions of those runs."""


def trained_on(settings: Settings, reference: str) -> Lineage:
    """With models that continue those, and runs in MLflow's bin, whose files are still there."""
    client, everything = open_client(settings), ViewType.ALL
    experiments = [
        e.experiment_id for e in every_result(partial(client.search_experiments, everything))
    ]
    runs = {}
    for tag in (DATASET_TAG, CONTINUES_TAG):
        query = f"tags.`{tag}` LIKE '%{reference}%'"  # a checked name holds no quote
        for run in every_result(partial(client.search_runs, experiments, query, everything)):
            if reference in run.data.tags[tag].split(", "):
                runs[run.info.run_id] = run.info.run_name
    models = []
    for version in every_result(client.search_model_versions):
        if version.run_id in runs:
            aliases = client.get_model_version(version.name, version.version).aliases
            models.append(
                {"name": version.name, "version": str(version.version), "aliases": sorted(aliases)}
                | {"run_id": version.run_id}
            )
    return Lineage(runs, models)
