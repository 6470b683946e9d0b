"""The worklist: a case for each tumour of a risk run, and for each slide of a grade run or a check."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from cscc_tf.viewer.results import Results
from cscc_tf.viewer.tables import read_rows

EXCLUDED = "excluded"
RISK_CALLS = {"no": "low", "yes": "high"}
# A column of the calls that is true or filled in, and what it warns of.
FLAGS = {
    "low_confidence": "low confidence",
    "spans_cutoff": "near the cut-off",
    "unfamiliar": "unfamiliar slide",
    "seen_in_training": "seen in training",
}
NUMBERS = (
    *("score_low", "score_high", "cutoff", "probability", "prevalence", "horizon"),
    *("n_tissue", "n_roi", "n_tiles", "n_rejected", "n_lost"),
)

Cells = Mapping[str, str]


@dataclass
class Case:
    """One line of the worklist, and what its page says."""

    id: str
    slides: list[int]
    """Positions in the run's list of slides."""
    patient: str
    centre: str
    fold: str
    call: str
    score: float | None = None
    """The risk score, or the probability of the grade that was called."""
    reference: str | None = None
    """The known outcome, as one of its levels."""
    wrong: bool | None = None
    flags: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    numbers: dict[str, float] = field(default_factory=dict)
    probabilities: dict[str, float] = field(default_factory=dict)

    def line(self) -> dict[str, Any]:
        names = ("id", "patient", "centre", "call", "score", "reference", "wrong", "flags")
        return {name: getattr(self, name) for name in names}


def list_cases(results: Results) -> list[Case]:
    """The run's cases in its own order. One that several folds tested is shown as the first saw it."""
    key = "tumour_id" if results.kind == "risk" else "slide"
    owned, calls = defaultdict(list), dict[str, Cells]()
    for number, row in enumerate(results.slides):
        owned[row[key]].append(number)
    for cells in results.calls:
        calls.setdefault(cells[key], cells)
    for name in (name for name in results.excluded if key == "slide" and name in owned):
        calls.setdefault(name, {"status": EXCLUDED})
    cases = {name: _case(results, name, cells, owned[name]) for name, cells in calls.items()}
    for problem in read_rows(results.folder / "problems.csv") if results.kind == "check" else ():
        if (case := cases.get(problem["slide"])) and problem["severity"] != EXCLUDED:
            case.notes.append(problem["problem"])
            case.flags = [*dict.fromkeys([*case.flags, problem["severity"]])]
    return list(cases.values())


def _case(results: Results, name: str, cells: Cells, slides: list[int]) -> Case:
    rows, outcome = [results.slides[number] for number in slides], results.outcome

    def stated(column: str) -> str:
        return next((row[column] for row in rows if row[column]), "")

    columns = ("status", "call", "predicted", outcome.name)
    call = next((cells[column] for column in columns if column in cells), "")
    case = Case(name, slides, stated("patient_id"), stated("centre"), cells.get("fold", ""), call)
    case.reference = stated("reference") or None
    case.numbers = {column: float(cells[column]) for column in NUMBERS if cells.get(column)}
    case.flags = [flag for column, flag in FLAGS.items() if cells.get(column, "") not in ("", "False")]
    reasons = [results.excluded[row["slide"]] for row in rows if row["slide"] in results.excluded]
    case.flags += ["slide left out"] * bool(reasons and call != EXCLUDED)
    case.notes = [*filter(None, [cells.get("note"), cells.get("unfamiliar"), *reasons])]
    if results.kind == "risk":
        case.score = float(cells["score"]) if cells.get("score") else None
        # A tumour that left follow-up early makes a call neither right nor wrong.
        if case.reference and call in RISK_CALLS.values() and not outcome.time:
            case.wrong = call != RISK_CALLS[case.reference]
    elif results.kind == "grade" and call in outcome.levels:
        case.probabilities = {level: float(cells[f"p_{level}"]) for level in outcome.levels}
        case.score, case.wrong = case.probabilities[call], call != case.reference if case.reference else None
        if "|" in cells.get("grade_set", ""):
            case.flags.append("uncertain")
            case.notes.append(f"Plausible: {cells['grade_set'].replace('|', ', ')}.")
    return case
