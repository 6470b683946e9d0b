"""The review folder, which holds all that the viewer writes."""

from cohorts.errors import InputError

CORRECTED_SLIDES, CORRECTED_CALLS = "corrected_slides.csv", "corrected_calls.csv"
READERS, READER_PLAN = "readers.csv", "readers.json"


class Conflict(InputError):
    """Another tab has saved first. Nothing was written."""
