import json

import pytest

from cohorts.cases import Cohort
from cohorts.errors import InputError
from cohorts.problems import refuse
from cohorts.seen import Seen, duplicate_slides

TRAINING = "a.svs,MRN-12,Leeds\nb.svs,MRN-13,Leeds"


@pytest.fixture
def cohort(tmp_path):
    """Writes a table. In these tests a slide's file name stands for its fingerprint."""

    def write(name, rows, known_as=None, **layout):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("slide,patient_id,centre\n" + rows)
        table = Cohort.read(tmp_path / name, name=known_as, **layout)
        return table.with_fingerprints({row.slide: row.path.name for row in table.rows.itertuples()})

    return write


@pytest.mark.parametrize(
    ("table", "rows", "names", "marks"),
    [
        pytest.param("home/t.csv", "new/r.svs,MRN-12,\nc.svs,MRN-14,", (None, None), [1, 0], id="rescan"),
        pytest.param("home/t.csv", "new/r.svs,MRN-12,", ("uk", None), [1], id="name forgotten"),
        pytest.param("home/test.csv", "r.svs,MRN-12,Leeds", (None, None), [1], id="second table"),
        pytest.param("home/other.csv", "r.svs,MRN-12,Oslo", (None, None), [0], id="other centre beside it"),
        pytest.param("away/t.csv", "r.svs,MRN-12,Leeds", (None, None), [0], id="other cohort"),
        pytest.param("away/t.csv", "r.svs,MRN-12,\nb.svs,MRN-13,", (None, None), [1, 1], id="moved table"),
        pytest.param(
            "away/t.csv", "a.svs,X,\nr.svs,X,\ns.svs,MRN-13,", (None, None), [1, 1, 0], id="renamed"
        ),
        pytest.param("away/t.csv", "r.svs,MRN-12,", ("uk", "UK"), [1], id="same name"),
        pytest.param("home/t.csv", "r.svs,MRN-12,Leeds", ("uk", "norway"), [0], id="other name"),
    ],
)
def test_ids_count_only_within_the_same_cohort(cohort, table, rows, names, marks):
    stored = json.dumps(Seen.of(cohort("home/t.csv", TRAINING, names[0])).to_json())
    assert list(Seen.from_json(json.loads(stored)).marks(cohort(table, rows, names[1]))) == marks


@pytest.mark.parametrize("at_training", [True, False])
def test_switching_to_ids_per_centre_hides_nobody(cohort, at_training):
    seen = Seen.of(cohort("t.csv", TRAINING, ids_per_centre=at_training))
    later = cohort("t.csv", "new/r.svs,MRN-12,Leeds\nnew/s.svs,MRN-13,Oslo", ids_per_centre=not at_training)
    assert list(seen.marks(later)) == [True, False]


def test_the_record_is_salted_repeatable_and_unreadable(cohort, tmp_path):
    one, again = (Seen.of(cohort("t.csv", TRAINING, "Leeds study")) for _ in range(2))
    other = Seen.of(cohort("t.csv", "z.svs,MRN-12,Leeds", "Leeds study"))
    assert one | again == one and not one.records[0].hashes & other.records[0].hashes
    assert not any(text in json.dumps(one.to_json()) for text in ("MRN", "Leeds", tmp_path.name))


def test_a_union_refuses_either_cohorts_patients_as_test_data(cohort):
    seen = Seen() | Seen.of(cohort("one/t.csv", TRAINING)) | Seen.of(cohort("two/t.csv", "z.svs,1,"))
    later = cohort("three/t.csv", "a.svs,p,\nz.svs,q,\nn.svs,r,")
    seen.refuse(later, ["r"], "The encoder", "")
    with pytest.raises(InputError, match="The encoder has already seen 2 of the test patients .'p', 'q'"):
        seen.refuse(later, "pqr", "The encoder", "")


@pytest.mark.parametrize("content", [{}, {"format": 2, "cohorts": []}, {"format": 1, "cohorts": [{}]}])
def test_a_damaged_record_does_not_pass_for_an_empty_one(content):
    with pytest.raises(InputError, match="cannot be read"):
        Seen.from_json(content)


def test_one_slide_under_two_patients_is_refused(cohort):
    rows = cohort("t.csv", "x/a.svs,1,\ny/a.svs,2,\nx/b.svs,3,\ny/b.svs,3,").rows
    problems = duplicate_slides(rows, rows.fingerprint)
    assert [(problem.rows, problem.warning) for problem in problems] == [((2, 3), False), ((4, 5), True)]
    with pytest.raises(InputError, match="same slide, under patient_id '1', '2'"):
        refuse("t.csv", problems)
