"""A model's folder can be passed on whole: no byte of it names a patient, a slide or a place."""

import base64
import io
import re
import shutil
import zipfile

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from cscc_tf import load_settings
from cscc_tf.core.run import open_run
from cscc_tf.slides.synthetic import paint_tile
from tests.released.write import ENCODER

SECRET = "Zq7secret"
COMMANDS = {
    "risk": (["train", "risk"], []),
    "grade": (["train", "grade"], ["epochs=1", "grade.members=1", "grade.width=8", "grade.model=mean"]),
    "encoder": (["pretrain"], ["epochs=1", "precision=float32", f"pretrain={ENCODER}"]),
}


@pytest.fixture(scope="module")
def cohort(study, tiny_backbone, tmp_path_factory):
    """A table whose every id and path holds the secret, with one slide that cannot be read."""
    folder, rows = tmp_path_factory.mktemp(SECRET), pd.read_csv(study.cohort, dtype=str)
    for column in ("slide", "annotation"):
        rows[column] = [
            shutil.copy(path, folder / f"{SECRET}{row}.{path.rsplit('.')[-1]}")
            for row, path in rows[column].items()
        ]
    for column in ("patient_id", "tumour_id"):
        rows[column] = SECRET + rows[column]
    rows.slide.iloc[-1].write_bytes(b"not a slide")
    rows.to_csv(table := folder / f"{SECRET}.csv", index=False)
    Image.fromarray(paint_tile("moderate", 128)).save(reference := folder / f"{SECRET}.png")
    settings = {
        "backbone": shutil.copy(tiny_backbone, folder),
        "cache": folder / "cache",
        "tile.size": 64,
        "table.name": SECRET,
        "stain.method": "macenko",
        "stain.reference": reference,
        "validation.reference_from": rows.patient_id.iloc[0],
    }
    return [table, *(f"--set={key}={value}" for key, value in settings.items())]


def unpacked(content):
    """The bytes, and those of all that is zipped or base64-encoded in them."""
    yield content
    if zipfile.is_zipfile(io.BytesIO(content)):
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            for name in archive.namelist():
                yield from unpacked(archive.read(name))
    for encoded in re.findall(rb"base64,([A-Za-z0-9+/=]+)", content):
        yield from unpacked(base64.b64decode(encoded))


def secrets_in(folder):
    spellings = [SECRET.lower().encode(encoding) for encoding in ("utf-8", "utf-16-le", "utf-32-le")]
    return [
        path.name
        for path in folder.rglob("*")
        for content in (
            bytes(path.relative_to(folder)),
            *unpacked(path.read_bytes() if path.is_file() else b""),
        )
        if any(spelling in content.lower() for spelling in spellings)
    ]


def test_the_scan_sees_into_compressed_arrays(tmp_path):
    np.savez_compressed(tmp_path / "ids.npz", ids=np.array([SECRET] * 50))
    assert secrets_in(tmp_path) == ["ids.npz"]


@pytest.mark.parametrize("kind", COMMANDS)
def test_no_file_holds_an_id_or_a_path(cscc, cohort, tmp_path, kind):
    words, settings = COMMANDS[kind]
    done = cscc(*words, *cohort, *(f"--set={each}" for each in settings), "--out", tmp_path / "model")
    assert done.exit_code == 3, done.output
    assert (tmp_path / "model" / "MODEL_CARD.md").exists() and not (tmp_path / "model" / ".work").exists()
    assert secrets_in(tmp_path / "model") == []
    assert str(listed := tmp_path / "model.excluded.csv") in done.output
    assert SECRET in pd.read_csv(listed).slide.item()


def test_the_list_beside_a_model_follows_its_run_and_replaces_no_other_file(tmp_path):
    def train(*slides):
        with open_run(tmp_path / "model", "test", load_settings(), {}, shareable=True, overwrite=True) as run:
            run.exclusions.update(dict.fromkeys(slides, "unreadable"))
            return run.finish().excluded_file

    (mine := tmp_path / "model.excluded.csv").write_text("mine")
    assert train("a") == train("b") == tmp_path / "model.excluded-2.csv"
    assert pd.read_csv(tmp_path / "model.excluded-2.csv").slide.tolist() == ["b"]
    assert train() is None
    assert list(tmp_path.glob("*.csv")) == [mine] and mine.read_text() == "mine"


def test_overwrite_takes_the_first_releases_list_out_of_the_folder(tmp_path):
    (out := tmp_path / "model").mkdir()
    (out / "excluded.csv").write_text(SECRET)
    (out / "run.json").write_text(
        f'{{"command": "test", "status": "done", "settings": {{"cache": "{SECRET}"}}, "inputs": {{}}, '
        '"files": ["excluded.csv"]}'
    )
    with open_run(out, "test", load_settings(), {}, shareable=True, overwrite=True) as run:
        run.finish()
    assert (secrets_in(out), secrets_in(tmp_path)) == ([], ["excluded.csv"])
