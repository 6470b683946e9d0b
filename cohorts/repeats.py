"""Rows that repeat a patient: which column says so, and merging the rows of one tumour."""

import re
from collections.abc import Mapping

import pandas as pd

from cohorts.cells import type_column
from cohorts.errors import InputError
from cohorts.headers import Source, header_key, is_id
from cohorts.problems import Problem, counted, quoted, setting
from cohorts.schema import COLUMNS
from cohorts.texts import all_text, as_text, is_unknown, value_key

_ID = "(?:ids?|identifier|no|nr|num|number|code|ref|key)"
# Headers, as `header_key` gives them, that name a person or a person's record.
PERSON = re.compile(
    rf"(?:anon\w*?|pseudo|unique)?(?:patient|pat|pt|subject|subj|participant|person|donor|individual){_ID}?"
    rf"|(?:record|study|case|cases\w*?|hospital|nhs|chi|medicalrecord|trial|registry|anon\w*?|research){_ID}"
    rf"|mrn{_ID}?|pid|usubjid|upn|pseudonym|pseudoid"
)
# These may as well number the rows, so they count only where they repeat.
BARE_IDS = ("id", "case", "record")
# A `Study ID` with fewer values than this, in a table that is several times as long, names studies.
FEWEST_PATIENTS, MOST_ROWS_EACH = 10, 4
REDCAP = ("eventname", "repeatinstrument", "repeatinstance")
GDC_CASE = {"casesubmitterid", "casessubmitterid"}
GDC_PRIMARY = {"diagnosisisprimarydisease": "true", "classificationoftumour": "primary"}
# Starts a merged cell whose rows held different values. As text, it survives being saved and read again.
DIFFER = "(rows differ) "


def patient_header(table: pd.DataFrame, needed: bool) -> str | None:
    """The column that stands for a missing patient_id: of several, the one that groups the most rows.

    Unless a patient is `needed`, it must repeat: ids that all differ change no result.
    """
    counts = {}
    for header in table.columns:
        key = header_key(header)
        if key in BARE_IDS or PERSON.fullmatch(key):
            ids = as_text(table[header]).loc[lambda cells: cells != ""]
            count = ids.nunique()
            plausible = count >= min(FEWEST_PATIENTS, len(table) / MOST_ROWS_EACH) and 2 * len(ids) > len(
                table
            )
            if plausible and (count < len(ids) or (needed and key not in BARE_IDS)):
                counts[header] = count + len(table) - len(ids)
    return min(counts, key=counts.__getitem__, default=None)


def copied_rows(table: pd.DataFrame, patient: str | None) -> list[Problem]:
    """A warning about rows that are copies of others, down to the patient or to what may be an id."""
    for header in [patient] if patient else table.columns:
        if not (patient or header == table.columns[0] or is_id(header)):
            continue
        if table[header].is_unique:
            continue
        ids = as_text(table[header])
        again = ids.duplicated() & (ids != "")
        enough = again.sum() >= (1 if patient else FEWEST_PATIENTS) and ids.nunique() >= FEWEST_PATIENTS
        if enough and table.duplicated()[again].all():
            cause = "These rows are copies of earlier ones, and each counts as a tumour."
            named = "" if patient else f" If it is the patient, add {setting('columns.patient_id', header)}."
            remedy = f"To count each once, use {setting('table.repeats', 'merge')}.{named}"
            return [Problem(cause, remedy, tuple(table.index[again]), header, warning=True)]
    return []


def merge_repeats(table: pd.DataFrame, sources: Mapping[str, Source], how: str | None) -> pd.DataFrame:
    """One row per tumour, or per slide, at the number of its first row. `how` is `table.repeats`."""
    keys = {header_key(header): header for header in reversed(table.columns)}
    gdc = bool(GDC_CASE & set(keys)) and any(key.startswith(("treatment", "diagnos")) for key in keys)
    record = _redcap_record(table)
    if how == "keep" or not (how or gdc or record):
        return table
    ids = [sources[name].header for name in ("patient_id", "tumour_id", "slide") if name in sources]
    if not (owner := record or (ids[0] if ids else patient_header(table, needed=True))):
        raise InputError(
            f"table.repeats={how} needs an id, and none of {quoted(table.columns, 20)} is known as one. "
            "Name it with --set columns.patient_id=HEADER."
        )
    cells = pd.DataFrame({header: as_text(table[header]) for header in table.columns})
    cells = cells if cells.index.is_unique else cells.reset_index(drop=True)
    centres = [sources["centre"].header] if "centre" in sources and not record else []
    owners = _owners(cells, owner, centres)
    if gdc:
        cells = cells[_primary(cells, keys, owners)]
    finest = [sources[name].header for name in ("tumour_id", "slide") if name in sources]
    rows, groups = _grouped(cells, owners[cells.index], finest)
    if len(rows) == len(table) == groups.nunique():
        return table
    merged = pd.DataFrame({header: _merged(rows[header], groups, how) for header in table.columns})
    merged.update(_outcomes(rows, groups, sources))
    merged.index.name = None
    note = f"The {counted(len(table), 'row')} were merged into {len(merged):,}, by {owner!r}."
    differ = [header for header in merged if merged[header].str.startswith(DIFFER).any()]
    note += f" Cells in which they differ are unknown: {quoted(differ, 3)}." * bool(differ)
    note += " Only primary diagnoses were kept." * (len(cells) < len(table))
    merged.attrs = table.attrs | {"warnings": [*table.attrs.get("warnings", ()), note]}
    return merged


def _redcap_record(table: pd.DataFrame) -> str | None:
    """The record's id in a REDCap export with events or repeating forms."""
    keys = {header_key(header): header for header in table.columns}
    if not any(key.removeprefix("redcap") in REDCAP for key in keys):
        return None
    first = table.columns[0]  # a project may rename the id, which is exported first
    named_as_id = is_id(first) or PERSON.fullmatch(header_key(first))
    return keys.get("recordid", first if named_as_id else None)


def _owners(cells: pd.DataFrame, owner: str, centres: list[str]) -> pd.Series:
    """A number for each patient. A row without an id is on its own, and so is an id in another centre."""
    ids = cells[owner].mask(cells[owner] == "", "\0" + cells.index.astype(str))
    places = [cells[name].str.casefold().mask(cells[name] == "").groupby(ids).ffill() for name in centres]
    return ids.groupby([ids, *(place.groupby(ids).bfill().fillna("") for place in places)]).ngroup()


def _primary(cells: pd.DataFrame, keys: Mapping[str, str], owners: pd.Series) -> pd.Series:
    """The rows of a GDC file that are not about a recurrence or another cancer."""
    for key, value in GDC_PRIMARY.items():
        if header := keys.get(f"diagnoses{key}", keys.get(key)):
            primary = cells[header].str.casefold() == value
            return primary | ~primary.groupby(owners).transform("any")
    return pd.Series(True, cells.index)


def _grouped(cells: pd.DataFrame, owners: pd.Series, finest: list[str]) -> tuple[pd.DataFrame, pd.Series]:
    """The rows and their groups. A row that names no tumour or slide is repeated for each of its owner's."""
    links = pd.DataFrame({"row": cells.index, "group": owners.to_numpy()})
    for header in finest:
        links["unit"] = cells[header][links["row"]].to_numpy()
        named, shared = links[links["unit"] != ""], links[links["unit"] == ""].drop(columns="unit")
        spread = shared.merge(named[["group", "unit"]].drop_duplicates(), on="group", how="left").fillna("")
        links = pd.concat([named, spread], ignore_index=True)
        links["group"] = links.groupby(["group", "unit"]).ngroup()
    # A group's own first row, not one that it shares, gives it its number.
    links["group"] = links.groupby("group")["row"].transform("first")
    links = links.sort_values("row", kind="stable")
    return cells.loc[links["row"]].reset_index(drop=True), links["group"].reset_index(drop=True)


def _merged(cells: pd.Series, groups: pd.Series, how: str | None) -> pd.Series:
    """One cell for each group. A known value counts before a word for unknown."""
    keys = cells.map({text: None if is_unknown(text) else value_key(text) for text in cells.unique()})
    known = cells[keys.notna()].groupby(groups)
    chosen = known.last() if how == "last" else known.first()
    if how not in ("first", "last") and (differ := keys.groupby(groups).transform("nunique") > 1).any():
        texts = cells[differ & keys.notna()].groupby(groups).unique()
        chosen.update(texts.map(lambda found: DIFFER + quoted(found, 3)))
    unknown = cells.groupby(groups).max()
    return chosen.reindex(unknown.index).where(lambda cell: cell.notna(), unknown)


def _outcomes(rows: pd.DataFrame, groups: pd.Series, sources: Mapping[str, Source]) -> pd.DataFrame:
    """Over a tumour's visits, an event counts if any visit has it, and follow-up runs to the last."""
    ranks = {}
    for name in ("metastasis", "died", "months_to_metastasis", "followup_months"):
        if name in sources:
            values, problems = type_column(rows[sources[name].header], COLUMNS[name], sources[name])
            if not problems:
                ranks[name] = values.astype(float) * (-1 if name == "months_to_metastasis" else 1)
    if {"metastasis", "followup_months"} <= set(ranks) and "months_to_metastasis" not in ranks:
        # The follow-up is then the only time, and ends at the first visit with a metastasis.
        event, months = ranks["metastasis"].eq(1), ranks["followup_months"]
        timed = (event & months.notna()).groupby(groups).transform("any")
        ranks["followup_months"] = (-months).where(event).where(timed, months)
    chosen = {sources[name].header: rank.dropna().groupby(groups).idxmax() for name, rank in ranks.items()}
    return pd.DataFrame({header: best.map(rows[header]) for header, best in chosen.items()}, dtype=object)


def without_differences(cells: pd.Series) -> tuple[pd.Series, list[Problem]]:
    """The column with each merged cell emptied whose rows differed, and a problem that names those."""
    if not all_text(cells) or DIFFER not in "".join(cells.tolist()):
        return cells, []
    differ = cells.str.startswith(DIFFER)
    first, last, keep = (setting("table.repeats", how) for how in ("first", "last", "keep"))
    cause = f"The rows of one patient or tumour differ: {cells[differ].iloc[0].removeprefix(DIFFER)}."
    remedy = f"Choose the value with {first} or {last}. If each row is a tumour, use {keep}."
    return cells.mask(differ, ""), [Problem(cause, remedy, tuple(cells.index[differ]), str(cells.name))]
