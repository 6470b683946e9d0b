"""Staging a table: the rules applied to every value that a row's unknown cells could have."""

from collections import Counter
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from cohorts import staging_rules
from cohorts.bounds import SUFFIX, measurement_ends
from cohorts.cells import likely_unit
from cohorts.headers import Source, entry_setting, guess_columns, stem_and_unit
from cohorts.measurements import read_measurements
from cohorts.problems import Problem, counted, refuse, some
from cohorts.schema import COLUMNS, RANGE_COLUMNS, STAGING_INPUTS
from cohorts.stages import OUT_OF_SCOPE, RANGE, SYSTEMS, stage_ranks
from cohorts.staging_rules import BELOW_NECK, NCCN_HISTORY, Rule

INPUTS = [column.name for column in STAGING_INPUTS]
# Findings that a pathology report may leave out when they are not there. Measurements are never assumed.
ABSENT = dict.fromkeys(
    ("pni", "nerve_deep_or_named", "named_nerve", "lvi", "in_transit", *NCCN_HISTORY), "no"
) | {"bone_invasion": "none", "subtype": "conventional", "immunosuppression": "none"}
VARIANTS_COLUMN = "staging_settings"
NERVE = ("nerve_diameter_mm", "nerve_diameter_mm_range")
# Findings that cannot both be true, and their columns, in the order in which `contradictions` tests them.
CONTRADICTIONS = {
    "Bone is invaded, but invasion_level is dermis or fat.": ("bone_invasion", "invasion_level"),
    "The skull base is invaded, but the site is below the neck.": ("bone_invasion", "site"),
    "An involved nerve has a diameter, but pni is no.": (*NERVE, "pni"),
    "nerve_deep_or_named is yes, but pni is no.": ("nerve_deep_or_named", "pni"),
    "named_nerve is yes, but pni is no.": ("named_nerve", "pni"),
    "named_nerve is yes, but nerve_deep_or_named is no.": ("named_nerve", "nerve_deep_or_named"),
}


@dataclass(frozen=True)
class Variants:
    """The choices that staging leaves open. These are the `staging` settings."""

    ajcc8: Literal["corrected", "first_printing"] = "corrected"
    uicc8: Literal["uk", "named_nerve_only"] = "uk"
    bad: Literal["all_factors", "tumour_factors"] = "all_factors"
    unreported: Literal["unknown", "absent"] = "unknown"

    @property
    def changes(self) -> str:
        """The choices that are not the default, as they would be set."""
        return " ".join(f"staging.{key}={v}" for key, v in vars(self).items() if v != vars(DEFAULTS)[key])

    def rules(self) -> dict[str, Rule]:
        return {
            "ajcc8": staging_rules.ajcc8(self.ajcc8 == "first_printing"),
            "uicc8": staging_rules.uicc8(self.uicc8 == "named_nerve_only"),
            "bwh": staging_rules.bwh(),
            "bad": staging_rules.bad(self.bad == "tumour_factors"),
            "nccn": staging_rules.nccn(),
        }


DEFAULTS = Variants()


def stage_table(frame: pd.DataFrame, variants: Variants = DEFAULTS, *, explain: bool = False) -> pd.DataFrame:
    """A table from `read_clinical` or `tumour_table`, with `ajcc8`, `uicc8`, `bwh`, `bad` and `nccn`.

    Each is a stage, a range such as `T2a..T2b`, `out_of_scope`, or None for a row that has none of the
    system's inputs. A stage that the table already holds is kept. `explain` adds `<system>_needs`, the
    unknown inputs that could change the stage, and `scope_checked`.
    """
    refuse(frame.attrs.get("source", "The table"), contradictions(frame))
    stages, needs = {}, {}
    for name, (derived, missing) in _derive(frame, variants, explain).items():
        given = frame.get(name, pd.Series(None, frame.index, object)).astype(object)
        stages[name] = given.where(given.notna(), derived)
        needs[f"{name}_needs"] = missing.where(given.isna() | given.eq(derived), "")
    scope = {"scope_checked": np.where(_unsited(frame), "no", "yes")}
    return frame.assign(**stages, **(needs | scope if explain else {}))


def usable_systems(staged: pd.DataFrame) -> list[str]:
    """The systems that are known well enough to compare: thickness alone gives only overlapping ranges."""
    ranks = {name: stage_ranks(staged[name], name).dropna() for name in SYSTEMS if name in staged}
    return [
        name
        for name, ends in ranks.items()
        if len(ends) and (ends["high"].min() < ends["low"].max() or ends["low"].equals(ends["high"]))
    ]


def contradictions(frame: pd.DataFrame) -> list[Problem]:
    """Rows whose findings cannot all be true."""
    found = _inputs(frame)
    named, no_pni = found["named_nerve"].isin(["yes"]), found["pni"].isin(["no"])
    checks = (
        _in_bone(found) & _superficial(found),
        found["bone_invasion"].isin(["skull_base"]) & found["site"].isin(BELOW_NECK),
        no_pni & _measured_nerve(found),
        no_pni & found["nerve_deep_or_named"].isin(["yes"]),
        no_pni & named,
        named & found["nerve_deep_or_named"].isin(["no"]),
    )
    return [
        Problem(cause, "Correct one of the two.", tuple(frame.index[rows]))
        for cause, rows in zip(CONTRADICTIONS, checks, strict=True)
        if rows.any()
    ]


def _inputs(frame: pd.DataFrame) -> pd.DataFrame:
    empty = pd.Series(None, frame.index, object)
    return pd.DataFrame(
        {name: frame.get(name, empty) for name in (*INPUTS, *(c.name for c in RANGE_COLUMNS))}
    )


def _unsited(frame: pd.DataFrame) -> pd.Series:
    """`head_neck` may be an eyelid, which neither AJCC8 nor UICC8 covers."""
    site = _inputs(frame)["site"]
    return site.isna() | site.isin(["head_neck"])


def _measured_nerve(found: pd.DataFrame) -> np.ndarray:
    """`<0.1` may also be written where no nerve is involved."""
    return measurement_ends(found, "nerve_diameter_mm")[0] > 0


def _in_bone(found: pd.DataFrame) -> pd.Series:
    return found["bone_invasion"].notna() & ~found["bone_invasion"].isin(["none"])


def _superficial(found: pd.DataFrame) -> pd.Series:
    return found["invasion_level"].isin(["dermis", "subcutaneous_fat"])


def settled_inputs(frame: pd.DataFrame, variants: Variants) -> pd.DataFrame:
    """The inputs, with each unknown cell filled in that has only one value free of contradiction."""
    found = _inputs(frame)

    def fill(column: str, rows: pd.Series | bool, value: str) -> None:
        found[column] = found[column].astype(object).where(~(found[column].isna() & rows), value)

    for column in STAGING_INPUTS:
        if column.choices and (strange := set(found[column.name].dropna().unique()) - set(column.choices)):
            raise ValueError(f"{column.name} holds {some(strange)}: pass the table through read_clinical.")
    fill("bone_invasion", _superficial(found), "none")
    fill("invasion_level", _in_bone(found), "beyond_fat")
    for name in ("pni", "nerve_deep_or_named"):
        fill(name, found["named_nerve"].isin(["yes"]), "yes")
        fill("named_nerve", found[name].isin(["no"]), "no")
    fill("pni", _measured_nerve(found) | found["nerve_deep_or_named"].isin(["yes"]), "yes")
    if variants.unreported == "absent":
        for name, value in ABSENT.items():
            fill(name, found[list(NERVE)].isna().all(axis=1) if name == "pni" else True, value)
    return found


def _derive(frame: pd.DataFrame, variants: Variants, explain: bool) -> dict[str, tuple[pd.Series, pd.Series]]:
    """For each system, the stages that the inputs allow and, to `explain`, the inputs still needed."""
    found, typed, results = settled_inputs(frame, variants), _inputs(frame).notna(), {}
    for name, rule in variants.rules().items():
        system, names = SYSTEMS[name], sorted(rule.findings, key=list(COLUMNS).index)
        lows, highs = np.array([rule.findings[n].grades(found, n) for n in names]).swapaxes(0, 1)
        low, high = (rule.rank(dict(zip(names, grades, strict=True))) for grades in (lows, highs))
        ranks = range(len(system.levels))
        stages = np.array([[system.written(a, b) for b in ranks] for a in ranks], object)[low, high]
        outside = found["site"].isin(rule.sites_not_covered).to_numpy()
        stages[~typed.filter([*names, *(n + SUFFIX for n in names)]).any(axis=1)] = None
        stages[outside] = OUT_OF_SCOPE
        needs = np.full(len(found), "", object)
        if explain and (unsettled := (low < high) & ~outside).any():
            needs[unsettled] = _needs(rule, names, lows[:, unsettled], highs[:, unsettled])
        results[name] = pd.Series(stages, found.index), pd.Series(needs, found.index)
    return results


def _needs(rule: Rule, names: list[str], lows: np.ndarray, highs: np.ndarray) -> np.ndarray:
    """Tabulate the rule over all findings. Each row then picks the slice that its cells allow."""
    shape = tuple(rule.findings[name].count for name in names)
    axes = np.indices(shape, dtype=np.int8, sparse=True)
    ranks = np.broadcast_to(rule.rank(dict(zip(names, axes, strict=True))), shape).astype(np.int8)
    keys = np.ravel_multi_index((*lows, *highs), shape + shape)
    _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
    needs = []
    for starts, stops in zip(lows.T[first].tolist(), (highs.T[first] + 1).tolist(), strict=True):
        allowed = ranks[tuple(map(slice, starts, stops))]
        unknown = [name for name, size in zip(names, allowed.shape, strict=True) if size > 1]
        allowed = allowed.squeeze().copy()
        needs.append(" ".join(name for axis, name in enumerate(unknown) if _varies(allowed, axis)))
    return np.array(needs, dtype=object)[inverse]


def _varies(ranks: np.ndarray, axis: int) -> bool:
    return bool((ranks.take(0, axis) != ranks.take(-1, axis)).any())


def staging_notes(frame: pd.DataFrame, variants: Variants = DEFAULTS) -> list[str]:
    """What a report must say about how `frame`, the table before `stage_table`, is staged."""
    notes, derived_systems = [], []
    for name, (derived, needs) in _derive(frame, variants, explain=True).items():
        label, given = SYSTEMS[name].label, frame.get(name, pd.Series(None, frame.index, object))
        if given.notna().any():
            ours, theirs = stage_ranks(derived, name), stage_ranks(given, name)
            differ = ((theirs["high"] < ours["low"]) | (theirs["low"] > ours["high"])).sum()
            notes.append(
                f"{label} is taken as the table gives it for {_tumours(given.notna().sum())}"
                + (f", although the pathology columns give another stage for {differ}." if differ else ".")
            )
        own = derived[given.isna()].dropna()
        if len(own):
            derived_systems.append(name)
            notes.append(_derived_note(label, own, needs[given.isna() & derived.notna()]))
    if VARIANTS_COLUMN in frame:
        notes += [
            f"The given stages were made with {made}." for made in frame[VARIANTS_COLUMN].dropna().unique()
        ]
    notes += _variant_notes(frame, variants, derived_systems)
    return notes + (unused_headers(frame) if derived_systems else [])


def unused_headers(frame: pd.DataFrame) -> list[str]:
    """Headers that may be staging inputs, but do not say so clearly enough to be used."""
    guesses = guess_columns(
        [h for h in map(str, frame.columns) if h not in COLUMNS and "(as typed)" not in h]
    )
    notes = []
    for name, header in ({"differentiation": "grade"} | guesses).items():
        if name in INPUTS and name not in frame and header in frame and frame[header].notna().any():
            option = entry_setting(name, Source(header, _unit(frame[header], name)))
            notes.append(f"Column {header!r} is not used. If it is {name}, add {option}.")
    return notes


def _unit(cells: pd.Series, name: str) -> str | None:
    """The unit that a column's header states, or else the one that its values suit."""
    column = COLUMNS[name]
    if not column.units:
        return None
    median = read_measurements(cells, column, column.unit)[0].loc[lambda values: values > 0].median()
    return stem_and_unit(str(cells.name))[1] or likely_unit(column, median) or column.unit


def _tumours(count: int) -> str:
    return counted(count, "tumour")


def _derived_note(label: str, stages: pd.Series, needs: pd.Series) -> str:
    ranges, outside = stages.str.contains(RANGE, regex=False).sum(), stages.eq(OUT_OF_SCOPE).sum()
    note = f"{label} is worked out for {_tumours(len(stages))}"
    if outside:
        note += f"; {outside:,} at sites that it does not cover"
    if ranges:
        note += f"; {ranges:,} only as a range, for want of {most_needed(needs)}"
    return note + "."


def most_needed(needs: pd.Series) -> str:
    """The inputs that the most rows lack."""
    wanted: Counter[str] = Counter()
    for names, rows in needs.value_counts().items():
        wanted.update(dict.fromkeys(str(names).split(), rows))
    return some((name for name, _ in wanted.most_common()), 4)


def _variant_notes(frame: pd.DataFrame, variants: Variants, derived: list[str]) -> list[str]:
    unsited = _unsited(frame).sum()
    unresolved = _inputs(frame)["subtype"].isin(["adenosquamous", "spindle"]).sum()
    notes = {
        "AJCC8 uses the first printing's limits: exactly 20 mm is T2 and exactly 40 mm is T3.": (
            "ajcc8" in derived and variants.ajcc8 == "first_printing"
        ),
        "UICC8 follows UK practice, with AJCC8's three criteria for perineural invasion.": (
            "uicc8" in derived and variants.uicc8 == "uk"
        ),
        "UICC8 follows the printed text: only a named nerve makes perineural invasion T3.": (
            "uicc8" in derived and variants.uicc8 == "named_nerve_only"
        ),
        "BAD includes margin, immune status and in-transit metastasis, by rules that have not been "
        "verified against the guideline.": "bad" in derived and variants.bad == "all_factors",
        "BAD uses tumour factors only: not margin, immune status or in-transit metastasis.": (
            "bad" in derived and variants.bad == "tumour_factors"
        ),
        "NCCN groups follow an unofficial transcription of version 2.2026, and have not been verified "
        "against the guideline.": "nccn" in derived,
        f"The NCCN group of adenosquamous and spindle subtypes is unresolved, and taken as high..very_high: "
        f"{_tumours(unresolved)}.": unresolved and "nccn" in derived,
        "Unreported findings are treated as absent, which can only lower a stage.": (
            derived and variants.unreported == "absent"
        ),
        f"The exact site is unknown for {_tumours(unsited)}, so the scope of AJCC8 and UICC8 is unchecked.": (
            unsited and {"ajcc8", "uicc8"} & set(derived)
        ),
    }
    if bounded := _inputs(frame)[[column.name for column in RANGE_COLUMNS]].notna().any(axis=1).sum():
        notes[
            f"Bounds such as >6 help to stage {_tumours(bounded)}, and count as missing in other analyses."
        ] = bool(derived)
    if in_transit := _inputs(frame)["in_transit"].isin(["yes"]).sum():
        notes[
            f"{_tumours(in_transit)} had in-transit metastasis at diagnosis, which a study that predicts "
            "metastasis should exclude."
        ] = True
    return [note for note, applies in notes.items() if applies]
