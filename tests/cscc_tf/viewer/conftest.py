"""Runs to view. They come from the first release's tiny model, which needs no TensorFlow to predict."""

import shutil
import tarfile
from pathlib import Path

import pytest

import cscc_tf
from tests.support.studies import editable
from tests.support.viewer import EXACT, MARKUP, Client

RELEASED = Path(__file__).resolve().parents[2] / "released"


@pytest.fixture(scope="session")
def released(tmp_path_factory):
    """The first release's models, slides and results. Tests must not change them."""
    folder = tmp_path_factory.mktemp("released")
    for name in ("format-1.tar.xz", "results-1.tar.xz"):
        with tarfile.open(RELEASED / name) as archive:
            archive.extractall(folder, filter="data")
    return folder


@pytest.fixture(scope="session")
def first_prediction(released, tmp_path_factory):
    folder, rows = tmp_path_factory.mktemp("predicted"), editable(released / "slides" / "cohort.csv")
    rows = rows[rows.tumour_id.isin(["SYN001", "SYN002", "SYN004", "SYN006"])].replace({"SYN004": MARKUP})
    columns = ["slide", "annotation", "patient_id", "tumour_id", "centre", "metastasis"]
    rows[columns].to_csv(folder / "cohort.csv", index=False)
    return cscc_tf.predict(released / "risk", folder / "cohort.csv", out=folder / "run", settings=EXACT).out


@pytest.fixture
def predicted(first_prediction, tmp_path):
    """The risk of four tumours. SYN006 has two slides, and one id is `MARKUP`."""
    return shutil.copytree(first_prediction, tmp_path / "run")


@pytest.fixture
def client(predicted):
    with cscc_tf.view(predicted, browser=False) as viewer:
        yield Client(viewer.address)
