"""Which method a study uses, and which kind of model a folder holds."""

from pathlib import Path

from cohorts.cases import Cohort
from cohorts.errors import InputError
from cscc_tf.core.models import read_record
from cscc_tf.core.settings import Settings
from cscc_tf.methods.base import Method, SavedModel
from cscc_tf.methods.catalogue import BAG_MODELS

CSCC_NET = "csccnet"


def choose_method(cohort: Cohort, settings: Settings) -> Method:
    """The method for the task's `model` setting. A senseless mix is refused, naming one that works."""
    from cscc_tf.methods.bags.method import AUTO, BagMethod
    from cscc_tf.methods.cscc_net.method import CsccNet

    outcome, rows = cohort.outcome, cohort.rows
    name = settings.risk.model if outcome.task == "risk" else settings.grade.model
    name = None if (outcome.task, name) == ("grade", AUTO) else name
    if name not in (None, CSCC_NET, *BAG_MODELS):
        names = [CSCC_NET] * (outcome.task == "risk") + list(BAG_MODELS)
        raise InputError(f"Setting {outcome.task}.model={name!r}: choose one of {', '.join(names)}.")
    if name == CSCC_NET and outcome.task == "grade":
        raise InputError(
            "cSCCNet gives one score, so it cannot tell levels apart. Use a bag model such as "
            "grade.model=racr, or, for a yes/no column, the task risk with --outcome."
        )
    # Asking for one of cSCCNet's own variants is asking for cSCCNet, outlines or not.
    wanted = rows.annotation_path.notna() | (settings.recipe == "paper" or not settings.risk.area_model)
    tiles = name == CSCC_NET or (
        (outcome.task, name) == ("risk", None) and (wanted & rows.path.notna()).any()
    )
    if outcome.task == "risk" and settings.risk.cutoffs == "published" and (outcome.time or not tiles):
        raise InputError(
            "The published cut-offs are for cSCCNet's scores of a yes/no outcome. Leave out risk.cutoffs, "
            "or fix a cut-off of your own with risk.cutoff."
        )
    return (CsccNet if tiles else BagMethod)(outcome, settings)


def load_model(folder: Path) -> SavedModel:
    """Read a model folder and check that it is whole. No code in it is run."""
    record = read_record(folder)
    if record["kind"] == "grade" or record.get("method") == "bags":
        from cscc_tf.methods.bags.model import BagModel

        return BagModel.load(folder, record["kind"])
    from cscc_tf.methods.cscc_net.inference import SavedCsccNet
    from cscc_tf.methods.cscc_net.model import CompiledNetworks

    return SavedCsccNet(CompiledNetworks.load(folder))
