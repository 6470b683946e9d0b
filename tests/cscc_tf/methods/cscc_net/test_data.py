import pandas as pd

from cohorts.cases import Cohort
from cscc_tf.core.executor import Executor
from cscc_tf.intake.inputs import load_cohort
from cscc_tf.methods.cscc_net.data import prepare


def test_only_an_eligible_row_states_its_tumours_outcome():
    cohort = pd.DataFrame(
        {
            "tumour_id": ["a", "a", "b", "c", "d", "d"],
            "metastasis": pd.array([1, None, 0, None, None, 0], "Int64"),
            "eligible": pd.array([False, None, False, True, True, None], "boolean"),
        }
    )
    assert Cohort(cohort).outcomes.metastasis.to_dict() == {"d": 0}


def test_an_outcome_outlives_the_unusable_slide_on_whose_row_it_stands(small_cohort, quick, tmp_path):
    rows = load_cohort(small_cohort, quick).rows.dropna(subset="metastasis").head(2)
    (tmp_path / "broken.svs").write_bytes(b"not a slide")
    rows = rows.assign(
        patient_id="p",
        tumour_id="t",
        path=[tmp_path / "broken.svs", rows.path.iloc[1]],
        metastasis=pd.array([1, None], "Int64"),
        eligible=pd.array([True, True], "boolean"),
    )
    data = prepare(Cohort(rows), (), quick.updated({"recipe": "paper"}), Executor())
    assert list(data.excluded) == [rows.slide.iloc[0]] and data.slides[0].eligible
    assert data.cohort.outcomes.metastasis.to_dict() == {"t": 1}


def test_a_slide_without_roi_stays_usable_when_its_tumour_is_prepared_again(small_cohort, quick, tmp_path):
    """A search prepares the usable rows again for each tiling. An empty outline needs an empty outcome."""
    rows = load_cohort(small_cohort, quick).rows.dropna(subset=["metastasis", "annotation_path"]).head(2)
    (tmp_path / "empty.geojson").write_text('{"type": "FeatureCollection", "features": []}')
    rows = rows.assign(
        patient_id="p",
        tumour_id="t",
        annotation_path=[rows.annotation_path.iloc[0], tmp_path / "empty.geojson"],
        metastasis=pd.array([1, None], "Int64"),
    )
    settings = quick.updated({"recipe": "paper"})
    again = prepare(prepare(Cohort(rows), (), settings, Executor()).cohort, (), settings, Executor())
    assert len(again.slides) == 2
