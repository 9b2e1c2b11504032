"""The generated datasets that every installation has."""

import logging

from eyescribe_data import DatasetStore, phantoms
from eyescribe_data.phantoms.reports import DICTIONARY
from eyescribe_data.store import Dataset
from eyescribe_data.text import Language

SYNTHETIC: dict[str, Language] = {"synthetic-en": "en", "synthetic-zh": "zh"}
DEFAULT = "synthetic-en"
RECORDS = 600

log = logging.getLogger(__name__)


def open_dataset(store: DatasetStore, reference: str) -> Dataset:
    """A stored dataset. The synthetic ones are generated at their first use."""
    if reference not in SYNTHETIC or store.versions(reference):
        return store.open(reference)
    log.info("Generating %s: %d synthetic B-scans with reports", reference, RECORDS)
    language = SYNTHETIC[reference]
    return store.add(
        reference,
        phantoms.generate(RECORDS, language),
        language=language,
        dictionary=DICTIONARY[language],
        synthetic=True,
    )
