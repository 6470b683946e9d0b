"""Settings of `cscc pretrain`. The defaults are those of NesT-S and of DINO."""

from typing import Literal

from pydantic import Field

from cscc_tf.core.options.base import Options


class PretrainOptions(Options):
    """DINO pre-training of a NesT encoder."""

    epochs: int | None = Field(default=None, ge=1)
    """Passes over the tiles. Empty: `epochs`, or else 100."""
    network: Literal["nest-s", "nest-t", "nest-mini", "nest-micro"] = "nest-s"
    """`nest-s` is the paper's. `nest-mini` and `nest-micro` are for small cohorts and for CPUs."""
    global_size: int = Field(default=224, ge=16, le=512, multiple_of=16)
    """Pixels a side of the two large views."""
    local_size: int = Field(default=96, ge=16, le=512, multiple_of=16)
    """Pixels a side of the small views."""
    local_views: int = Field(default=8, ge=0, le=32)
    """Small views of each tile."""
    feature_size: int | None = Field(default=None, ge=16, le=1024, multiple_of=16)
    """The finished encoder resizes tiles to this. Empty: `global_size`."""
    head_width: int = Field(default=2048, ge=8, le=8192)
    """Units in each hidden layer of the DINO head."""
    head_outputs: int = Field(default=65536, ge=2, le=2**18)
    """Outputs of the DINO head."""
    head_norm: bool | None = None
    """Batch-normalise the head, which resists collapse in short runs. Empty: for the two small networks."""
    batch_size: int = Field(default=64, ge=2, le=4096)
    """Tiles per update of the weights."""
    accumulation: int | None = Field(default=None, ge=1)
    """Passes that one batch is split into, to save memory. Empty: the fewest that fit."""
    learning_rate: float = Field(default=5e-4, gt=0, le=1)
    """The peak rate for a batch of 256. It is scaled in proportion for other batches."""
    momentum: float = Field(default=0.996, ge=0, lt=1)
    """The teacher's momentum at the start. Runs of a few thousand updates need a lower one."""
    teacher_temperature: float = Field(default=0.04, gt=0, lt=0.1)
    """Lower sharpens the teacher's targets."""
    centring: Literal["mean", "sinkhorn"] = "mean"
    """`mean` is DINO's running centre. `sinkhorn` spreads each batch over the outputs, for short runs."""
    tiles_per_slide: int | None = Field(default=None, ge=1)
    """Most tiles that one slide gives an epoch, drawn afresh each time. Empty: all."""

    @property
    def normalises_head(self) -> bool:
        return self.network in ("nest-mini", "nest-micro") if self.head_norm is None else self.head_norm
