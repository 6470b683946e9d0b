"""The models of the RACR-MIL paper's three comparison tables."""

from dataclasses import dataclass
from typing import Any

from cscc_tf.core.options.grade import GradeOptions
from cscc_tf.core.settings import Settings

MODEL_NAMES = {
    "max": "Max pooling",
    "mean": "Mean pooling",
    "clam_mb": "CLAM-MB",
    "gated_abmil": "Gated ABMIL",
    "abmil": "ABMIL",
    "patchgcn": "PatchGCN",
    "dsmil": "DSMIL",
    "transmil": "TransMIL",
    "racr": "RACR-MIL",
}


@dataclass(frozen=True)
class Variant:
    label: str
    changes: dict[str, Any]

    def apply(self, settings: Settings) -> Settings:
        return settings.updated({f"grade.{key}": value for key, value in self.changes.items()})


def _racr(label: str, edges: str, ranking: bool = True, depth: bool = False, links: str = "both") -> Variant:
    return Variant(
        label, {"model": "racr", "edges": edges, "ranking": ranking, "depth": depth, "graph.links": links}
    )


BASELINES = [name for name in MODEL_NAMES if name != "racr"]
VARIANTS = {name: Variant(MODEL_NAMES[name], {"model": name, "depth": False}) for name in BASELINES} | {
    "abmil_rank": _racr("ABMIL + rank", "none"),
    "fixed": _racr("Fixed", "fixed", ranking=False),
    "fixed_rank": _racr("Fixed + rank", "fixed"),
    "fixed_rank_depth": _racr("Fixed + rank + depth", "fixed", depth=True),
    "learnt": _racr("Learnt", "learnt", ranking=False),
    "learnt_rank": _racr("Learnt + rank (RACR-MIL)", "learnt"),
    "learnt_rank_depth": _racr("Learnt + rank + depth", "learnt", depth=True),
    "fixed_spatial": _racr("Fixed + rank (spatial links only)", "fixed", links="spatial"),
    "learnt_spatial": _racr("Learnt + rank (spatial links only)", "learnt", links="spatial"),
}
REFERENCE = "learnt_rank"
TABLES = {
    "baselines": ("RACR-MIL against its baselines", [*BASELINES, "fixed_rank", "learnt_rank"]),
    "components": (
        "What the graph, the ranking losses and the depth task add",
        [
            "abmil",
            "abmil_rank",
            "fixed",
            "fixed_rank",
            "fixed_rank_depth",
            "learnt",
            "learnt_rank",
            "learnt_rank_depth",
        ],
    ),
    "links": (
        "What the semantic links add",
        ["fixed_spatial", "fixed_rank", "learnt_spatial", "learnt_rank"],
    ),
}


def describe(options: GradeOptions) -> str:
    """The model in words, for a report."""
    if options.model != "racr":
        return MODEL_NAMES[options.model]
    spatial = " on spatial links" if options.graph.links == "spatial" else ""
    parts = ["no graph" if options.edges == "none" else f"{options.edges} edge weights{spatial}"]
    parts += ["ranking losses"] * options.ranking + ["depth task"] * options.depth
    return f"RACR-MIL ({', '.join(parts)})"
