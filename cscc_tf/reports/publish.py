"""The end of every command: its report is written beside its tables."""

from collections.abc import Iterable

from analysis.report import Report
from cscc_tf.core.run import Result, Run


def publish(report: Report, run: Run, summary: Iterable[str], *, xlsx: bool = False) -> Result:
    """Write the report and those of its tables that `run` has not. `summary` is the console's lines."""
    for name in run.tables.keys() - report.tables.keys() - {"tiles"} if xlsx else ():
        report.data(name, run.tables[name])
    with run.timed("report"):
        report.write(run.out, xlsx=xlsx, written=run.tables)
    run.tables.update(report.tables | run.tables)
    return run.finish("\n".join(summary))
