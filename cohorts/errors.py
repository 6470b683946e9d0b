"""The one error that means "the input needs fixing"."""


class InputError(Exception):
    """Bad input. The message names the file, row or slide, the cause and the remedy."""
