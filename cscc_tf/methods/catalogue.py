"""The bag models. A new one needs a folder beside this file and a line in `BAG_MODELS`."""

from dataclasses import dataclass


@dataclass(frozen=True)
class BagModelEntry:
    label: str
    folder: str
    """Its `space.yaml`, if it has one, is what `tune` searches for this model alone."""
    network: str | None = None
    """The `BagNetwork` in the folder's `network.py`. Without one, its `learner.py` is a `Learner`."""
    links: str | None = None
    """The edges that it reads: `both` (as `grade.graph` sets them, with self-loops), `spatial` or none."""


BAG_MODELS = {
    "racr": BagModelEntry("RACR-MIL", "racr", "RacrMil", links="both"),
    "abmil": BagModelEntry("ABMIL", "abmil", "Abmil"),
    "gated_abmil": BagModelEntry("Gated ABMIL", "abmil", "Abmil"),
    "clam_mb": BagModelEntry("CLAM-MB", "clam", "ClamMb"),
    "dsmil": BagModelEntry("DSMIL", "dsmil", "Dsmil"),
    "patchgcn": BagModelEntry("PatchGCN", "patchgcn", "PatchGcn", links="spatial"),
    "transmil": BagModelEntry("TransMIL", "transmil", "TransMil"),
    "mean": BagModelEntry("Mean pooling", "pooling", "Pooling"),
    "max": BagModelEntry("Max pooling", "pooling", "Pooling"),
    "ridge": BagModelEntry("Ridge", "ridge"),
    "blend": BagModelEntry("Ridge and attention blend", "blend"),
}
