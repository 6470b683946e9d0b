"""Writing a cohort's tile features as .h5 bags."""

from cscc_tf.core.run import Run
from cscc_tf.grading.data import GradeData
from cscc_tf.grading.h5 import write_bag
from cscc_tf.reports.names import file_stems


def export_bags(data: GradeData, run: Run) -> None:
    """bags/<slide>.h5, and bags.csv, which names each slide's file. Ready-made bags are not written again."""
    if data.source.encoder is None or data.cohort.path.isna().any():
        return
    files = [f"bags/{stem}.h5" for stem in file_stems(data.cohort.slide).values()]
    for bag, file, fingerprint in zip(data.bags, files, data.cohort.fingerprint, strict=True):
        write_bag(run.out / file, bag, data.source.name, fingerprint, data.source.seen)
    labels = data.cohort[["patient_id", "tumour_id", "centre", "grade", "thickness_mm"]]
    run.table("bags", labels.assign(features=files, slide_name=data.cohort.slide))
