"""Settings of the bag models, their slide graph and their training."""

from typing import Literal

from pydantic import Field

from cscc_tf.core.options.base import ModelName, Options


class GraphOptions(Options):
    """How the tiles of a slide are linked."""

    links: Literal["both", "spatial", "semantic"] = "both"
    """Join tiles that lie close (`spatial`), look alike (`semantic`) or both. No coordinates: `semantic`."""
    spatial_neighbours: int = Field(default=8, ge=1, le=64)
    """Nearest tiles on the slide that each tile is linked to."""
    semantic_neighbours: int = Field(default=4, ge=1, le=64)
    """Most similar tiles that each tile is linked to before diffusion."""
    restart: float = Field(default=0.15, ge=0.05, lt=1)
    """PageRank's restart probability. Lower values spread links further."""
    diffused_neighbours: int = Field(default=16, ge=1, le=256)
    """Links that each tile keeps after diffusion."""
    tolerance: float = Field(default=1e-3, ge=1e-6, le=0.1)
    """On large slides, diffusion stops following a walk that carries less than this share."""


class BlendOptions(Options):
    """The attention networks of the `blend` model."""

    tiles: int | None = Field(default=None, ge=1, le=512)
    """Tiles drawn from each slide at each step. Empty: a third of the median slide's, from 12 to 64."""
    centre_shift: float = Field(default=4.0, ge=0, le=20)
    """How far a training slide's features are moved along the way in which a random centre differs."""
    slide_shift: float = Field(default=0.3, ge=0, le=20)
    """The same for the way in which a random slide differs from others with its outcome."""
    width: int = Field(default=128, ge=4, le=2048)
    """Hidden units."""
    dropout: float = Field(default=0.25, ge=0, lt=1)
    """Share of hidden units dropped for each slide at each step."""
    learning_rate: float = Field(default=2e-3, gt=0, le=1)
    """AdamW's step size."""


class GradeOptions(Options):
    """The bag models and their training. All but `model` also apply to a bag model of risk."""

    model: ModelName = "auto"
    """The bag model. `auto`: `racr` for ordered levels on tiles with positions, else `blend`."""
    edges: Literal["learnt", "fixed", "none"] = "learnt"
    """RACR-MIL's graph layers: attention over the links, their fixed weights, or no graph."""
    ranking: bool = True
    """Train RACR-MIL's attention with the two ranking losses, if the levels are ordered."""
    rank_abmil: bool = False
    """Let `ranking` apply to ABMIL and gated ABMIL too, whose classifier then also labels single tiles."""
    depth: bool = False
    """Also teach RACR-MIL to predict `thickness_mm`."""
    graph: GraphOptions = GraphOptions()
    blend: BlendOptions = BlendOptions()
    width: int | None = Field(default=None, ge=8, le=4096, multiple_of=4)
    """Size of a tile's embedding. Empty: 64, but each model's published size for `recipe: paper`."""
    dropout: float | None = Field(default=None, ge=0, lt=1)
    """Dropout rate. Empty: each model's published rate."""
    temperature: float = Field(default=0.1, gt=0)
    """Divides the cosine similarities of RACR-MIL's classifier. 1 is the formula as printed."""
    rank_on: Literal["scores", "weights"] = "scores"
    """The ranking losses compare raw attention `scores`, or softmax `weights` as printed."""
    ranked_tiles: int | None = Field(default=None, ge=2, le=1024)
    """Tiles of each grade that a ranking loss draws from a slide. Empty: 32, but 128 for `recipe: paper`."""
    inter_weight: float = Field(default=0.5, ge=0)
    """Weight of the loss that puts worse grades first."""
    intra_weight: float = Field(default=0.25, ge=0)
    """Weight of the loss that puts the surer tiles of a grade first."""
    ranking_start: int = Field(default=5, ge=0)
    """Epochs before the ranking losses begin, at most all but the last. None of them is ever kept."""
    depth_weight: float = Field(default=1.0, ge=0)
    """Weight of the depth loss."""
    depth_loss: Literal["barron", "printed"] = "barron"
    """Geman-McClure loss of an error r: 2r²/(r²+16) as Barron defines it, or r²/(r²+8) as printed."""
    learning_rate: float | None = Field(default=None, gt=0, le=1)
    """Adam's step size. Empty: 0.001, but 0.0001 for `recipe: paper`."""
    weight_decay: float = Field(default=0.0, ge=0, le=1)
    """L2 penalty on the kernels, added to their gradients."""
    l2: float | None = Field(default=None, gt=0)
    """The ridge model's penalty. Empty: chosen out of fold among the training patients."""
    batch_size: int = Field(default=16, ge=1)
    """Slides per step."""
    balance: float = Field(default=0.999, ge=0, lt=1)
    """Beta of class-balanced sampling. 0 draws every slide equally often."""
    standardise: bool | None = None
    """Scale each feature by the training slides' mean and spread. Empty: yes, but no for `recipe: paper`."""
    members: int | None = Field(default=None, ge=1, le=20)
    """Networks to average, each validated on other patients. Empty: 5, but 1 for `recipe: paper`."""
    patience: int | None = Field(default=None, ge=1)
    """Stop after this many epochs without a gain in validation. Empty: 10, but never for `recipe: paper`."""
    coverage: float = Field(default=0.9, gt=0, lt=1)
    """How often a slide's set of plausible grades should hold the true one."""
    export_bags: bool = False
    """Also write each slide's features to bags/ as an .h5 file in the layout of CLAM and TRIDENT."""

    @property
    def ranks(self) -> bool:
        """Whether this model trains with the ranking losses."""
        abmil = self.rank_abmil and self.model in ("abmil", "gated_abmil")
        return self.ranking and (self.model == "racr" or abmil)
