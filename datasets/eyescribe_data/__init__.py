"""Image-report records: importing, storing and tokenising them."""

from eyescribe_data.errors import InputError
from eyescribe_data.record import Record
from eyescribe_data.store import DatasetStore

__all__ = ["DatasetStore", "InputError", "Record"]
