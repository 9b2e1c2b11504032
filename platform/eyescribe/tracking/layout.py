"""The names that both the writer and the reader of a run rely on."""

import re
from enum import StrEnum

RUN_ID = re.compile("[0-9a-f]{32}")
FORMAT_TAG = "eyescribe.format_version"
FORMAT_VERSION = 1
DATASET_TAG = "eyescribe.dataset"
FINGERPRINT_TAG = "eyescribe.dataset_fingerprint"
CONTINUES_TAG = "eyescribe.continues"
SYNTHETIC_TAG, MODEL_CODE_TAG = "eyescribe.synthetic", "eyescribe.model_code"
WINNER_TAG, RECEIVED_TAG = "eyescribe.winner", "eyescribe.received"
OUTCOME_TAG, ERROR_TAG = "eyescribe.outcome", "eyescribe.error"
LEASE_TAG = "eyescribe.lease"
CHANGED_TAG = "eyescribe.resumed_with."
"""Followed by a parameter's key, since MLflow never lets a parameter change."""
PARENT_TAG = "mlflow.parentRunId"
MODEL_ARTIFACT, SAMPLES_ARTIFACT, REPORT_ARTIFACT = "model", "samples.json", "report.html"
CANDIDATE, CHAMPION = "candidate", "champion"


class Outcome(StrEnum):
    """Finer than MLflow's status, which has one word for ASHA's stop and the user's."""

    COMPLETED = "completed"
    STOPPED_EARLY = "stopped_early"
    INTERRUPTED = "interrupted"
    FAILED = "failed"

    @classmethod
    def of(cls, error: BaseException) -> "Outcome":
        return cls.FAILED if isinstance(error, Exception) else cls.INTERRUPTED

    @classmethod
    def settled(cls) -> tuple["Outcome", ...]:
        """The outcomes after which there is nothing to resume."""
        return cls.COMPLETED, cls.STOPPED_EARLY

    @property
    def status(self) -> str:
        return {"completed": "FINISHED", "failed": "FAILED"}.get(self, "KILLED")
