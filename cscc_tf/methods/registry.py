"""Which method a study uses, and which kind of model a folder holds."""

from pathlib import Path

from cohorts.cases import Cohort
from cscc_tf.core.models import read_record
from cscc_tf.core.settings import Settings
from cscc_tf.methods.base import Method, SavedModel


def choose_method(cohort: Cohort, settings: Settings) -> Method:
    """The method that the settings name for the cohort's outcome."""
    from cscc_tf.methods.bags.method import BagMethod
    from cscc_tf.methods.cscc_net.method import CsccNet

    return (BagMethod if cohort.outcome.task == "grade" else CsccNet)(cohort.outcome, settings)


def load_model(folder: Path) -> SavedModel:
    """Read a model folder and check that it is whole. No code in it is run."""
    if read_record(folder)["kind"] == "grade":
        from cscc_tf.methods.bags.model import BagModel

        return BagModel.load(folder)
    from cscc_tf.methods.cscc_net.inference import SavedCsccNet
    from cscc_tf.methods.cscc_net.model import CompiledNetworks

    return SavedCsccNet(CompiledNetworks.load(folder))
