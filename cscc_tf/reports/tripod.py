"""The TRIPOD+AI checklist (Collins et al., BMJ 2024;385:e078378): what a run answers, and what it cannot."""

from collections.abc import Collection, Mapping

import pandas as pd

from analysis import text
from analysis.comparison import Comparison
from analysis.report import Report

# Item, topic, and what only the author can supply even when a run answers the rest.
ITEMS = (
    ("1", "Title", "Name the outcome, the population and the kind of study."),
    ("2", "Abstract", "Follow the checklist for abstracts."),
    ("3a", "Clinical context", "Say why the model is needed and what exists already."),
    ("3b", "Intended use", "Say who would use it, for whom and at what point in care."),
    ("3c", "Health inequalities", "Describe those that are known."),
    ("4", "Objectives", "State them."),
    ("5a", "Data sources", "Say how the cases were found and whom they represent."),
    ("5b", "Dates", "Give the period of accrual and the end of follow-up."),
    ("6a", "Setting", "Give the kind and location of each centre."),
    ("6b", "Eligibility", "Give the criteria."),
    ("6c", "Treatments", "Describe them and how they were handled."),
    ("7", "Data preparation", "Describe fixation, staining and scanners."),
    ("8a", "Outcome", "Define it, with its time horizon and how it was assessed."),
    ("8b", "Outcome assessors", "Describe them."),
    ("8c", "Blinding of the outcome", "Say whether its assessors were blind to the predictors."),
    ("9a", "Choice of predictors", ""),
    ("9b", "Definition of predictors", "Say how slides were chosen, and whether blind to the outcome."),
    ("9c", "Predictor assessors", "Say who outlined, graded and staged the tumours."),
    ("10", "Sample size", "Justify it."),
    ("11", "Missing data", "Say why values are missing."),
    ("12a", "Partition of the data", ""),
    ("12b", "Handling of predictors", ""),
    ("12c", "Model building", ""),
    ("12d", "Methods for differences between centres", ""),
    ("12e", "Measures of performance", ""),
    ("12f", "Methods of model updating", ""),
    ("12g", "How predictions were made", ""),
    ("13", "Class imbalance", ""),
    ("14", "Fairness", "Describe any steps taken."),
    ("15", "Model output and thresholds", ""),
    ("16", "Training against evaluation data", "Describe differences in setting and eligibility."),
    ("17", "Ethical approval", "Name the committee and describe consent."),
    ("18a", "Funding", "State it."),
    ("18b", "Conflicts of interest", "Declare them."),
    ("18c", "Protocol", "Say where it is, or that there is none."),
    ("18d", "Registration", "Give it, or say that there is none."),
    ("18e", "Data sharing", "Say whether the data are available."),
    ("18f", "Code sharing", "Say where the settings and any further code are."),
    ("19", "Patient and public involvement", "Describe it, or say that there was none."),
    ("20a", "Flow of participants", ""),
    ("20b", "Characteristics", "Add dates and treatments."),
    ("20c", "Comparison with the training data", "Compare demographics and pathology."),
    ("21", "Numbers in each analysis", ""),
    ("22", "Full model", "Say where the final model can be had."),
    ("23a", "Performance", "Add any subgroups that matter."),
    ("23b", "Differences between centres", ""),
    ("24", "Results of model updating", ""),
    ("25", "Interpretation", "Discuss the results beside earlier studies."),
    ("26", "Limitations", "Discuss them."),
    ("27a", "Poor input in practice", "Say what a laboratory should do with it."),
    ("27b", "Expertise needed", "Say what users must do and know."),
    ("27c", "Next steps", "Discuss them."),
)


# Where the manuscript answers an item: under a heading, or in a table or figure of that name.
_IN_METHODS = ("7", "9a", "9b", "11", "12a", "12b", "12c", "12d", "12e", "12g", "13", "15", "18f")
PLACES = dict.fromkeys(_IN_METHODS, "Methods") | {
    "6a": "baseline centres",
    "10": "Results flow",
    "11": "Methods flow baseline",
    "20a": "flow",
    "20b": "baseline",
    "21": "Results flow claims auc concordance confusion",
    "23a": (
        "Results claims auc concordance performance metrics ranking roc calibration time_calibration "
        "confusion"
    ),
    "23b": "auc_by_centre centres",
    "26": "Limitations",
}


def checklist(answers: Mapping[str, str], places: Mapping[str, str] | None = None) -> pd.DataFrame:
    """Every item, with what the run says on it, what is left, and its place in the manuscript."""
    if unknown := answers.keys() - {item for item, _, _ in ITEMS}:
        raise ValueError(f"Not TRIPOD+AI items: {sorted(unknown)}")
    rows = [
        (item, topic, answers.get(item, ""), left or ("" if item in answers else "Report it."))
        for item, topic, left in ITEMS
    ]
    table = pd.DataFrame(rows, columns=["item", "topic", "from_this_run", "left_to_the_author"])
    return table.assign(in_the_manuscript=[(places or {}).get(item, "") for item in table["item"]])


def comparison_answers(comparison: Comparison) -> dict[str, str]:
    """By item number: those that the statistics of any score answer."""
    own, tables = comparison.discrimination, comparison.tables
    answers = {
        "10": f"{text.count(own.n, comparison.sample.plan.unit)}, with {text.count(own.events, 'event')}.",
        "11": "The primary analyses impute nothing. dropped.csv says what was left out.",
        "12e": f"The {own.measure} and, where the score allows, calibration and net benefit.",
        "18f": "The software is cscc-tf; run.json has its version and settings.",
        "20b": "Characteristics by outcome.",
        "21": "Each table of results gives its own numbers.",
        "23a": f"The {own.measure} and the other measures, with 95% intervals.",
    }
    if "by_centre" in tables:
        answers["6a"] = f"{text.count(len(tables['by_centre']), 'centre')} took part."
        answers |= {"12d": "Results by centre, and random-effects pooling.", "23b": "by_centre.csv."}
    return answers


def _places(report: Report, answered: Collection[str]) -> dict[str, str]:
    if not report.has_pack:
        return {}
    labels = [
        (heading, heading) for heading in ("Methods", "Results", *["Limitations"] * bool(report.warnings))
    ]
    labels += [(block["name"], block["label"]) for block in report.numbered() if block["paper"]]
    return {
        item: ", ".join(dict.fromkeys(label for name, label in labels if name in names.split()))
        for item, names in PLACES.items()
        if item in answered or item == "26"
    }


def add_tripod(report: Report, answers: Mapping[str, str]) -> None:
    table = checklist(answers, _places(report, answers))
    answered = table.from_this_run != ""
    whole = int((table.left_to_the_author == "").sum())
    section = report.section(
        "TRIPOD+AI checklist", "What a journal asks for, and where it is.", part="Methods"
    )
    report.appendices.append(section)
    section.paragraph(
        "Many journals ask for this checklist with a study of a prediction model (Collins and others, "
        f"BMJ 2024;385:e078378). Of its {len(table)} items and sub-items, this run answers {whole} in full "
        f"and {answered.sum() - whole} in part. The other {(~answered).sum()} need what only you know."
    )
    headers = {"item": "Item", "topic": "Topic"} | (
        {"in_the_manuscript": "In the manuscript"} if report.has_pack else {}
    )
    headers |= {"from_this_run": "From this run", "left_to_the_author": "Left to you"}
    section.table(table[list(headers)].rename(columns=headers), name="tripod", data=table)
    if report.has_pack:
        section.link("The manuscript, which ends with this checklist", report.WORD_FILE)
