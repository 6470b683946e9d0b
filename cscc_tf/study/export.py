"""Writing a cohort's tile features as .h5 bags."""

from cscc_tf.core.names import file_stems
from cscc_tf.core.run import Run
from cscc_tf.methods.base import Inputs


def export_bags(inputs: Inputs, wanted: bool, run: Run) -> None:
    """bags/<slide>.h5, and bags.csv, which names each slide's file. Ready-made bags are not written again."""
    if not wanted:
        return
    from cscc_tf.methods.bags.data import BagInputs
    from cscc_tf.methods.bags.h5 import write_bag

    rows = inputs.cohort.rows
    if not isinstance(inputs, BagInputs) or inputs.source.encoder is None or rows.path.isna().any():
        return
    files = [f"bags/{stem}.h5" for stem in file_stems(rows.slide).values()]
    for bag, file, fingerprint in zip(inputs.bags, files, rows.fingerprint, strict=True):
        write_bag(run.out / file, bag, inputs.source.name, fingerprint, inputs.source.seen)
    labels = rows.filter(
        ["patient_id", "tumour_id", "centre", *inputs.cohort.outcome.columns, "thickness_mm"]
    )
    run.table("bags", labels.assign(features=files, slide_name=rows.slide))
