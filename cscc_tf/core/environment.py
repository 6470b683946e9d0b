"""What must be set and checked before any library is imported."""

import os
from importlib.util import find_spec
from pathlib import Path

from cscc_tf.core.notices import hide_tensorflow_notices

SIBLING_PACKAGES = ("analysis", "cohorts", "tuning")
REQUIRED = {
    # OpenVINO, NNCF and the Hugging Face client send usage data unless told not to.
    "OPENVINO_TELEMETRY_OPTOUT": "1",
    "NNCF_CI": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    # TF-GNN refuses to import without this. It changes only `tf.keras`, which cscc-tf never uses.
    "TF_USE_LEGACY_KERAS": "1",
}
PREFERRED = {
    "TF_CPP_MIN_LOG_LEVEL": "3",
    # Otherwise the first process to touch a GPU takes all its memory, and no other worker can use it.
    "TF_FORCE_GPU_ALLOW_GROWTH": "true",
    # HDF5 refuses to open files where there is no `flock`. cscc never changes such a file in place.
    "HDF5_USE_FILE_LOCKING": "FALSE",
    # NumPy and SciPy each keep idle BLAS threads spinning, on the cores that the other one needs.
    "OPENBLAS_THREAD_TIMEOUT": "4",
}


def prepare() -> None:
    """Set the variables. Importing `cscc_tf` does this, so workers get them too."""
    _refuse_shadowed_packages()
    os.environ.update(REQUIRED)
    for name, value in PREFERRED.items():
        os.environ.setdefault(name, value)
    if os.environ["TF_CPP_MIN_LOG_LEVEL"] != "0":
        hide_tensorflow_notices()


def _refuse_shadowed_packages() -> None:
    """Python looks beside the user's script first, so a file there can hide a package of cscc-tf."""
    installed = Path(__file__).resolve().parents[2]
    for name in SIBLING_PACKAGES:
        spec = find_spec(name)
        if spec and spec.origin and (found := Path(spec.origin).resolve()).parent != installed / name:
            raise ImportError(
                f"{found.parent if spec.submodule_search_locations else found} hides cscc-tf's own package "
                f"`{name}`. Rename it, for example with `my_` in front, and start Python again."
            )
