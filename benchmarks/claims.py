"""How often `compare` makes a claim, for a worthless and a useful score, and how often its intervals cover.

CSCC_TABLES sets the number of simulated tables (1,000), and CSCC_DESIGNS picks designs by name.
"""

import os
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from analysis.planning.question import Question
from analysis.planning.roles import plan_comparison
from analysis.preparing import prepare
from analysis.sample import Sample
from analysis.tables.claims import claims_table
from analysis.tables.estimates import headline, standing
from analysis.tables.models import score_test
from benchmarks.harness import Row, call
from benchmarks.support import designs
from cohorts.clinical import reread_clinical

TABLES = int(os.environ.get("CSCC_TABLES", 1000))
USEFUL, BATCH = 1.0, 100
# In these the worthless score does rank the outcome as recorded, so a half is not the truth.
RANKING_ANYWAY = (
    designs.missing_pathology,
    designs.follow_up_without_onset,
    designs.cross_validated_on_stage,
)


def judge(sample: Sample) -> dict[str, float]:
    """The verdicts of the first screen and its intervals, with no other table and no drawing."""
    claims, own = claims_table(sample), headline(sample)
    primary, bwh = claims[claims["family"] == "primary"], claims.set_index("against").loc["bwh"]
    ratio = score_test(sample, sample.timed, "bwh")
    found = {"better": (primary["ranking"] == "up").any(), "adds": (primary["adding"] == "up").any()}
    found |= {"above": standing(sample) == "above", "below": standing(sample) == "below"}
    found |= {"score": own.estimate, "score_low": own.low, "score_high": own.high}
    found |= {"lead": bwh["difference"], "lead_low": bwh["ci_low"], "lead_high": bwh["ci_high"]}
    return found | {"ratio_low": ratio["low"], "ratio_high": ratio["high"]}


def samples(design: Callable, effect: float) -> Iterator[Sample]:
    """Tables are read and staged a batch at a time, as that costs more than the tests of one table."""
    rng = np.random.default_rng([designs.DESIGNS.index(design), int(effect)])
    for start in range(0, TABLES, BATCH):
        tables = [design(rng, effect).assign(table=number) for number in range(min(BATCH, TABLES - start))]
        frame, plan = plan_comparison(reread_clinical(pd.concat(tables, ignore_index=True)), Question())
        frame.attrs = {}
        yield from (prepare(rows, plan) for _, rows in frame.groupby("table"))


def simulate(design: Callable, effect: float) -> Row:
    results = []
    name = (
        f"{TABLES:,} tables, {design.__name__.replace('_', ' ')}, {'useful' if effect else 'worthless'} score"
    )
    row = call(name, lambda: results.extend(map(judge, samples(design, effect))))
    found = pd.DataFrame(results)
    # Where the design does not fix the truth, it is the mean over the tables.
    truths = {"score": found["score"].mean(), "lead": found["lead"].mean()}
    if not effect and design not in RANKING_ANYWAY:
        truths |= {"score": 0.5, "ratio": 0}
    covered = ", ".join(
        f"{key} {((found[f'{key}_low'] <= truth) & (truth <= found[f'{key}_high'])).mean():.1%}"
        for key, truth in truths.items()
    )
    claimed = f"{(found['better'] | found['adds']).mean():.1%}"
    kinds = ", ".join(f"{kind} {found[kind].mean():.1%}" for kind in ("better", "adds"))
    sides = f"above chance {found['above'].mean():.1%}, below {found['below'].mean():.1%}"
    mean = f"mean {found['score'].mean():.3f}"
    return row.noting(f"claims {claimed} ({kinds}); {sides}; {mean}; covered: {covered}")


def run(work: Path) -> list[Row]:
    chosen = os.environ.get("CSCC_DESIGNS", "").split()
    wanted = [design for design in designs.DESIGNS if not chosen or design.__name__ in chosen]
    return [simulate(design, effect) for design in wanted for effect in (0, USEFUL)]
