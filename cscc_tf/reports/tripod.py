"""The TRIPOD+AI checklist (Collins et al., BMJ 2024;385:e078378): what a run answers, and what it cannot."""

from collections.abc import Mapping

import pandas as pd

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


def checklist(answers: Mapping[str, str]) -> pd.DataFrame:
    """Every item, with what the run says on it (`answers`, by item number) and what is left."""
    if unknown := answers.keys() - {item for item, _, _ in ITEMS}:
        raise ValueError(f"Not TRIPOD+AI items: {sorted(unknown)}")
    rows = [
        (item, topic, answers.get(item, ""), left or ("" if item in answers else "Report it."))
        for item, topic, left in ITEMS
    ]
    return pd.DataFrame(rows, columns=["item", "topic", "from_this_run", "left_to_the_author"])


def add_tripod(report: Report, answers: Mapping[str, str]) -> None:
    table = checklist(answers)
    answered = table.from_this_run != ""
    whole = int((table.left_to_the_author == "").sum())
    section = report.section("TRIPOD+AI checklist")
    section.paragraph(
        "Many journals ask for this checklist with a study of a prediction model (Collins and others, "
        f"BMJ 2024;385:e078378). Of its {len(table)} items and sub-items, this run answers {whole} in full "
        f"and {answered.sum() - whole} in part. The other {(~answered).sum()} need what only you know."
    )
    shown = table.set_axis(["Item", "Topic", "From this run", "Left to you"], axis=1)
    section.details("Items that this run answers, in full or in part").table(
        shown[answered], "TRIPOD+AI items that this run answers.", name="tripod", data=table
    )
    section.details("Items left to you").table(
        shown[~answered].drop(columns="From this run"), "TRIPOD+AI items that no software can answer."
    )
