"""The first screen of `cscc train`: how the model did on patients whom a fit had left out."""

from analysis import text
from analysis.report import Report
from analysis.summary_plots import ranking_plot
from analysis.writeup.first_screen import ranked_row
from cscc_tf.reports.chance import warn_of_chance
from cscc_tf.reports.grade.plots import confusion_plot
from cscc_tf.study.train import Training

_MODELS = {"risk": "Tumours, by the risk model", "area": "Tiles, by the area model"}


def add_held_out(report: Report, training: Training) -> None:
    task, checks = training.model.outcome.task, training.chance
    report.answer("Use it on new slides with `cscc predict`.")
    if lost := len(training.inputs.excluded):
        report.warning(f"{text.count(lost, 'slide')} could not be used.")
    if checks.empty:
        report.warning(f"Nothing here shows how well it does. For that, run `cscc validate {task}`.")
        return
    warn_of_chance(report, checks)
    report.warning(
        "These figures are no test: the held-out patients also shaped the model's settings and cut-offs. "
        f"For a figure to publish, run `cscc validate {task}`."
    )
    main = next(checks.itertuples())
    if training.confusion is not None:
        report.fact(
            "Held-out slides right", text.percent(main.estimate), f"luck gives {text.percent(main.chance)}"
        )
        report.fact(
            "Macro F1", text.number(training.figures["f1"]), text.count(len(training.held_out), "slide")
        )
        caption = "Held-out slides. Each row is split by what the model said, and the diagonal is right."
        report.summary.figure(confusion_plot(training.confusion), "confusion", caption)
        return
    report.fact(
        f"{main.measure}, held out", text.number(main.estimate), text.limits(main.ci_low, main.ci_high)
    )
    report.fact("Tumours held out", f"{len(training.held_out):,}")
    known = checks.dropna(subset="estimate").itertuples()
    if rows := [
        ranked_row(_MODELS[c.model], c.estimate, c.ci_low, c.ci_high, c.model == "risk") for c in known
    ]:
        measures = " or ".join(checks.measure.unique())
        report.summary.figure(
            ranking_plot(rows, measures), None, f"{measures} on held-out patients, with its 95% CI."
        )
