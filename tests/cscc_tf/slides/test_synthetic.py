import numpy as np

from cohorts.cohort import read_cohort, tumour_table
from cohorts.schema import GRADES
from cohorts.staging import stage_table
from cscc_tf.core.options.outlines import OutlineOptions
from cscc_tf.slides.outlines import grade_tiles
from cscc_tf.slides.reader import SlideSource
from cscc_tf.slides.synthetic import make_cohort
from cscc_tf.slides.tiles import TileSpec, open_tiles


def test_every_centre_has_both_outcomes_and_every_tumour_a_stage(small_cohort):
    tumours = tumour_table(read_cohort(small_cohort)).dropna(subset="metastasis")
    assert tumours.groupby("centre").metastasis.nunique().to_dict() == dict.fromkeys("ABCD", 2)
    assert (tumours.groupby("grade").metastasis.nunique() == 2).all()
    assert tumours.n_slides.max() == 2
    stages = stage_table(tumours)[["ajcc8", "uicc8", "bwh", "bad"]]
    assert stages.stack(future_stack=True).str.fullmatch(r"[\w ]+").eq(True).all()


def test_slides_hold_clean_tissue_whose_worst_region_is_the_grade(small_cohort):
    spec, scales = TileSpec(size=64, tissue={"min_entropy": 3}), set()
    for row in read_cohort(small_cohort).head(12).itertuples():
        with open_tiles(SlideSource(row.path), spec) as tiled:
            assert 12 <= len(tiled.grid) <= 30
            # A tile at the edge that is half glass can be flat.
            assert set(tiled.grid.rejected) <= {"flat"}
            grades = grade_tiles(row.annotation_path, tiled.slide, tiled.grid, OutlineOptions())
            assert GRADES[int(np.max(grades))] == row.grade
            scales.add(tiled.slide.mpp)
    assert scales == {0.25, 0.5}


def test_the_seed_fixes_the_cohort(tmp_path):
    def files(name, seed):
        folder = make_cohort(tmp_path / name, patients=2, tile_size=32, seed=seed).parent
        return [path.read_bytes() for path in sorted(folder.rglob("*.*"))]

    assert files("a", 1) == files("b", 1) != files("c", 2)
