"""Environment variables that libraries read once, on import."""

import os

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
    # NumPy and SciPy each keep idle BLAS threads spinning, on the cores that the other one needs.
    "OPENBLAS_THREAD_TIMEOUT": "4",
}


def prepare() -> None:
    """Set the variables. Importing `cscc_tf` does this, so workers get them too."""
    os.environ.update(REQUIRED)
    for name, value in PREFERRED.items():
        os.environ.setdefault(name, value)
