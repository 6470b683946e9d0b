"""The end of every command: its report is written beside its tables."""

from collections.abc import Iterable
from pathlib import Path

from analysis.report import Report
from cscc_tf.core.run import Result, Run
from cscc_tf.core.shell import view_command


def name_viewer(report: Report, out: Path) -> None:
    report.summary.note("To look through the slides at full zoom, run:")
    report.summary.code(view_command(out))


def publish(report: Report, run: Run, summary: Iterable[str], *, xlsx: bool = False) -> Result:
    """Write the report and those of its tables that `run` has not. `summary` is the console's lines."""
    for name in run.tables.keys() - report.tables.keys() - {"tiles", "risk_head"} if xlsx else ():
        report.data(name, run.tables[name])
    with run.timed("report"):
        report.write(run.out, xlsx=xlsx, written=run.tables)
    run.tables.update(report.tables | run.tables)
    return run.finish("\n".join(summary))
