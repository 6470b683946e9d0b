"""The report and the model card of `cscc import-weights`."""

from collections.abc import Mapping

import pandas as pd

from analysis.report import Report
from cscc_tf.methods.cscc_net.model import CompiledNetworks
from cscc_tf.reports.cscc_net.training import describe_cutoffs, describe_shortcuts
from cscc_tf.reports.model_card import write_model_card

SOURCE = {
    "Source": "Peleva et al., npj Precision Oncology, 2025, if the files are the authors' own",
    "Their training cohort": "187 primary tumours from four UK centres, 172 of them for the risk network",
}
VALIDATION = {
    "Here": "None. Run `cscc validate risk COHORT --model MODEL` on patients of your own.",
    "As published, 40 held-out tumours of the training centres": "95% called correctly",
    "As published, retrained on three centres and tested on the fourth": "73% called correctly",
}
LIMITS = (
    "The files do not say which network they hold. Check on heatmaps that the area model selects tumour.",
    "The authors' slides are not available, so new slides are never flagged as unfamiliar, and a test on "
    "one of the authors' patients cannot be refused.",
    "The authors did not publish how they found tissue and cut tiles: those steps are cscc-tf's own.",
)
PER_SLIDE = "Stain is estimated once per slide, as stain.scope asked. The authors estimate it for each tile."


def imported_report(model: CompiledNetworks, hashes: Mapping[str, str], *, calibrated: bool) -> Report:
    report = Report("The published cSCCNet model", "cscc import-weights")
    report.answer("Every weight of both networks was loaded. Use the model with `cscc predict`.")
    if model.record.precisions:
        report.answer(f"It can predict in {' or '.join(model.record.precisions)}, where the CPU gains by it.")
    elif calibrated:
        report.warning(
            "It predicts in float32: that was asked for, the slides gave too few tiles, "
            "or no lower precision was both faster here and accurate enough."
        )
    else:
        report.answer("It predicts in float32. For faster precisions, import it with --slides of your own.")
    if model.spec.stain.scope == "slide":
        report.warning(PER_SLIDE)
    parts = {
        "The rule that makes a call": describe_cutoffs(model.cutoffs),
        "Where it comes from": _origin(hashes),
        "Validation": VALIDATION | describe_shortcuts(model),
    }
    for limit in LIMITS:
        report.warning(limit)
    for title, facts in parts.items():
        report.section(title).table(pd.DataFrame(facts.items(), columns=["Item", "Value"]))
    return report


def write_imported_card(model: CompiledNetworks, hashes: Mapping[str, str]) -> None:
    write_model_card(
        model.folder,
        title="cSCCNet: metastatic risk, with imported weights",
        purpose="Scores a primary cutaneous squamous cell carcinoma for the risk of metastasis, from H&E.",
        data=_origin(hashes),
        settings={"tiles": model.spec.model_dump(mode="json", include={"size", "mpp", "stain"})},
        cutoffs=describe_cutoffs(model.cutoffs),
        validation=VALIDATION | describe_shortcuts(model),
        limits=[*LIMITS, *([PER_SLIDE] if model.spec.stain.scope == "slide" else [])],
    )


def _origin(hashes: Mapping[str, str]) -> dict[str, str]:
    return SOURCE | {f"SHA-256 of the --{name} file": value for name, value in hashes.items()}
