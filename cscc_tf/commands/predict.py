"""`cscc predict`: a saved model of either kind on new slides."""

from collections.abc import Sequence
from pathlib import Path

from cscc_tf.core.models import read_record
from cscc_tf.core.run import Result
from cscc_tf.core.settings import Settings


def predict(
    model: Path | str,
    inputs: Path | str | Sequence[Path | str],
    *,
    out: Path | str,
    mpp: float | None = None,
    settings: Settings | None = None,
    overwrite: bool = False,
) -> Result:
    """Apply a model folder to slides, folders of slides, or one cohort table.

    Tiles, stain and cut-offs come from the model. `mpp` overrides the scale in the files. A risk model's
    result has the tables "tumours" and "tiles", and a grade model's has "slides".
    """
    if read_record(Path(model))["kind"] == "grade":
        from cscc_tf.commands.grade.predict import predict_grade as run
    else:
        from cscc_tf.commands.risk.predict import predict_risk as run
    paths = [Path(inputs)] if isinstance(inputs, str | Path) else list(map(Path, inputs))
    return run(
        Path(model), paths, out=Path(out), mpp=mpp, settings=settings or Settings(), overwrite=overwrite
    )
