import shutil

import numpy as np
import pandas as pd
import pytest

from cscc_tf.intake.inputs import fingerprinted, load_cohort
from cscc_tf.networks.backbones import load_backbone
from cscc_tf.networks.checkpoint import Checkpoint
from cscc_tf.networks.weights import backbone_seen

SMALL = (
    *("tile.size=64", "epochs=2", "precision=float32"),
    "pretrain={network: nest-micro, global_size: 32, local_views: 0, head_width: 16, head_outputs: 16, "
    "batch_size: 16, tiles_per_slide: 1, feature_size: 48}",
)


def arguments(cohort, out):
    return "pretrain", cohort, "--out", out, "--test-centre", "D", *(f"--set={each}" for each in SMALL)


@pytest.fixture(scope="module")
def encoder(cscc, small_cohort, tmp_path_factory):
    """The folder of a finished run, and the checkpoint that a kill after one epoch would have left."""
    folder, save = tmp_path_factory.mktemp("pretrain"), Checkpoint.save

    def save_and_copy(self, record, **groups):
        save(self, record, **groups)
        if len(record["history"]) == 1:
            shutil.copytree(folder / "whole", folder / "killed")

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Checkpoint, "save", save_and_copy)
        assert cscc(*arguments(small_cohort, folder / "whole")).exit_code == 0
    return folder / "whole"


def test_a_killed_run_resumes_to_the_same_encoder(cscc, small_cohort, encoder):
    killed = encoder.with_name("killed")
    assert cscc(*arguments(small_cohort, killed)).exit_code == 0
    assert (killed / "history.csv").read_text() == (encoder / "history.csv").read_text()
    assert pd.read_csv(encoder / "history.csv").epoch.tolist() == [1, 2]
    tiles = np.random.default_rng(0).uniform(0, 255, (2, 64, 64, 3))
    whole, resumed = (load_backbone(str(folder), 64)(tiles) for folder in (encoder, killed))
    assert whole.shape == (2, 128)
    np.testing.assert_array_equal(whole, resumed)


def test_even_a_copy_of_the_file_says_whom_it_saw(cscc, small_cohort, quick, encoder, tmp_path):
    copy, cohort = shutil.copy(encoder / "encoder.keras", tmp_path), load_cohort(small_cohort, quick)
    seen = backbone_seen(copy).marks(fingerprinted(cohort, quick.cache_folder))
    assert seen.tolist() == (cohort.rows.centre != "D").tolist()
    words = "--split=centre", "--set=tile.size=64", f"--set=backbone={copy}", "--out", tmp_path / "study"
    refused = cscc("validate", "risk", small_cohort, *words)
    assert refused.exit_code == 2 and "has already seen" in refused.output
    card = (encoder / "MODEL_CARD.md").read_text()
    assert f"| Patients | {cohort.rows.patient_id[seen].nunique()} |" in card
    assert not any(patient in card for patient in cohort.rows.patient_id)
