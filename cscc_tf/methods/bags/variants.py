"""The models of the RACR-MIL paper's three comparison tables."""

from cscc_tf.core.options.grade import GradeOptions
from cscc_tf.methods.bags.bag import graph_of
from cscc_tf.methods.catalogue import BAG_MODELS


def _racr(label: str, edges: str, ranking: bool = True, depth: bool = False, links: str = "both") -> tuple:
    return label, {"model": "racr", "edges": edges, "ranking": ranking, "depth": depth, "graph.links": links}


BASELINES = [name for name in reversed(BAG_MODELS) if name != "racr"]
# Each variant's label, and the `grade` settings that it changes.
VARIANTS = {
    name: (BAG_MODELS[name].label, {"model": name, "rank_abmil": False, "depth": False}) for name in BASELINES
} | {
    "ranked_abmil": (
        "ABMIL + rank alone",
        {"model": "abmil", "ranking": True, "rank_abmil": True, "depth": False},
    ),
    "no_graph": _racr("No graph", "none", ranking=False),
    "abmil_rank": _racr("No graph + rank", "none"),
    "fixed": _racr("Fixed", "fixed", ranking=False),
    "fixed_rank": _racr("Fixed + rank", "fixed"),
    "fixed_rank_depth": _racr("Fixed + rank + depth", "fixed", depth=True),
    "learnt": _racr("Learnt", "learnt", ranking=False),
    "learnt_rank": _racr("Learnt + rank (RACR-MIL)", "learnt"),
    "learnt_rank_depth": _racr("Learnt + rank + depth", "learnt", depth=True),
    "fixed_spatial": _racr("Fixed + rank (spatial links only)", "fixed", links="spatial"),
    "learnt_spatial": _racr("Learnt + rank (spatial links only)", "learnt", links="spatial"),
}
# What the others are set against: the first of these that ran. The second is for unordered classes.
PUBLISHED = ("learnt_rank", "learnt")
TABLES = {
    "baselines": (
        "RACR-MIL against its baselines",
        [*BASELINES, "fixed_rank", "learnt_rank", "learnt_rank_depth"],
    ),
    "components": (
        "What the graph, the ranking losses and the depth task add",
        [
            "abmil",
            "ranked_abmil",
            "no_graph",
            "abmil_rank",
            *(f"{e}{x}" for e in ("fixed", "learnt") for x in ("", "_rank", "_rank_depth")),
        ],
    ),
    "links": (
        "What the semantic links add",
        ["fixed_spatial", "fixed_rank", "learnt_spatial", "learnt_rank"],
    ),
}


def describe(options: GradeOptions) -> str:
    """The model in words, for a report."""
    graph, label = graph_of(options), BAG_MODELS[options.model].label
    if options.model == "ridge":
        return "a ridge model on mean tile features"
    if options.model == "blend":
        return "a blend of ridge models and attention networks"
    if options.model != "racr":
        label += " with ranking losses" * options.ranks
        return f"{label} on semantic links" if graph and graph.links == "semantic" else label
    spatial = f" on {graph.links} links" if graph and graph.links != "both" else ""
    parts = ["no graph" if options.edges == "none" else f"{options.edges} edge weights{spatial}"]
    parts += ["ranking losses"] * options.ranking + ["depth task"] * options.depth
    return f"RACR-MIL ({', '.join(parts)})"
