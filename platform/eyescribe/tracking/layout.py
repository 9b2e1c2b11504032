"""The names that both the writer and the reader of a run rely on."""

FORMAT_TAG = "eyescribe.format_version"
FORMAT_VERSION = 1
DATASET_TAG = "eyescribe.dataset"
FINGERPRINT_TAG = "eyescribe.dataset_fingerprint"
CONTINUES_TAG = "eyescribe.continues"
WINNER_TAG = "eyescribe.winner"
PARENT_TAG = "mlflow.parentRunId"
MODEL_ARTIFACT = "model"
CANDIDATE, CHAMPION = "candidate", "champion"
