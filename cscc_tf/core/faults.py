"""What pydantic found wrong with a file's content, in words."""

from pydantic import ValidationError


def list_faults(error: ValidationError) -> str:
    """Each faulty key with its message."""
    return "; ".join(f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in error.errors())
