"""Text cells as numbers, yes or no, and categories. What is not understood is reported, never guessed."""

import re
import unicodedata
from collections.abc import Callable, Mapping
from dataclasses import replace

import pandas as pd

from cohorts.headers import own_name
from cohorts.numerals import read_numbers
from cohorts.problems import Problem, refuse, setting
from cohorts.scales import in_known_order
from cohorts.schema import EVENTS
from cohorts.texts import UNKNOWN, NotUnderstood, Parsed, as_text, convert, factorized, is_unknown, value_key

__all__ = [
    "UNKNOWN", "as_text", "competing_deaths", "parse_choices", "parse_covariate", "parse_labels",
    "parse_numbers", "parse_yes_no", "read_choices", "read_numbers", "value_key",
]  # fmt: skip

MEASUREMENT = r"[-+]?\d[\d., ]{0,30}(?:[eE][-+]?\d+)?(?: ?%| [^\W\d]+|[mc]m)?"
# A code with its label: `1:DECEASED`, `0 - No`, `(2) Poor`.
CODED = re.compile(r"\(?(-?\d+) ?[-:=,.)] ?([^\W\d].*)")
MOST_CODES = 5
MOST_TRANSLATED = 30


def spellings_of(choices: Mapping[str, str]) -> dict[str, str]:
    """The value for each `value_key`. `choices` gives each value its other spellings, between commas."""
    return {value_key(s): v for v, others in choices.items() for s in [v, *others.split(",")] if s.strip()}


def read_choices(
    cells: pd.Series,
    choices: Mapping[str, str],
    remedy: str = "",
    phrase: Callable[[str], str | None] = lambda text: None,
) -> Parsed:
    """Each cell as one of `choices`. `phrase` reads what is not among their spellings."""
    known = spellings_of(choices)

    def worded(text: str) -> str | None:
        return known.get(value_key(text)) or phrase(text)

    coded = {text: match.groups() for text in factorized(cells)[1] if (match := CODED.fullmatch(text))}
    labels = {code: worded(label) for code, label in coded.values() if not is_unknown(label)}
    # Where a label is new to us, its code of 0 or 1 decides, unless the other labels speak against that.
    codes_hold = (
        labels.get("0") in (None, known.get("0"))
        and labels.get("1") in (None, known.get("1"), "event", "died")
        and ("0" in labels or set(labels) == {"1"})
    )

    def understand(text: str) -> str | None:
        code, label = coded.get(text, ("", text))
        if code and is_unknown(label):
            return None
        if value := worded(label) or (code and codes_hold and known.get(code)):
            return value
        shown = ", ".join(value for value in choices if value not in ("event", "died", "competing"))
        raise NotUnderstood(f"is not one of {shown}", remedy or "Correct it, or empty it.")

    return convert(cells, understand)


def strange_cells(cells: pd.Series, problems: list[Problem]) -> dict[str, None]:
    """The cells that `problems` are about, as a `values` setting that makes each of them unknown."""
    rows = [row for problem in problems for row in problem.rows]
    return dict.fromkeys(as_text(cells[cells.index.isin(rows)]).unique()[:MOST_TRANSLATED])


def with_translation(problems: list[Problem], option: str) -> list[Problem]:
    """The first problem offers `option`, which translates the cells of all of them."""
    first = f"Correct it, or translate it with {option}, with its meaning in place of null if it is known."
    return [
        replace(problem, remedy="Correct it, or translate it in the same way." if n else first)
        for n, problem in enumerate(problems)
    ]


def _checked(cells: pd.Series, parsed: Parsed) -> pd.Series:
    refuse(cells.attrs.get("source", "The table"), parsed[1])
    return parsed[0]


def parse_numbers(cells: pd.Series) -> pd.Series:
    """Floats, NaN where unknown. Like the other parsers, it takes text or an already typed column."""
    return _checked(cells, read_numbers(cells))


def parse_choices(cells: pd.Series, choices: Mapping[str, str]) -> pd.Series:
    values, problems = read_choices(cells, choices)
    return _checked(cells, (values, _translatable(cells, problems)))


def _translatable(cells: pd.Series, problems: list[Problem]) -> list[Problem]:
    option = setting(f"columns.{own_name(str(cells.name))}.values", strange_cells(cells, problems))
    return with_translation(problems, option)


def _events(cells: pd.Series) -> pd.Series:
    """`yes`, `no` or `competing`. Death is the event itself, unless the column names another."""
    values, problems = read_choices(cells, EVENTS)
    died = values.eq("died")
    codes = as_text(cells).map({text: m[1] for text in cells[died].unique() if (m := CODED.fullmatch(text))})
    other = values.isin(["yes", "event"]).any()
    first = died & codes.ne("1") & other
    if first.any() and codes[first].hasnans and not values.eq("event").any():
        cause = "Death may be the event (yes), or may have come before it (competing)."
        problems.append(Problem(cause, "", tuple(cells.index[first]), str(cells.name)))
    values = _checked(cells, (values, _translatable(cells, problems)))
    return values.mask(values.isin(["event", "died"]), "yes").mask(first, "competing")


def parse_yes_no(cells: pd.Series) -> pd.Series:
    """1, 0 or <NA>, as Int64. It also reads a status: `Dead`, `0:CENSORED`. A competing death is 0."""
    return _events(cells).map({"yes": 1, "no": 0, "competing": 0}).astype("Int64")


def competing_deaths(cells: pd.Series) -> pd.Series | None:
    """1 where a status of three levels says that death came first. None if it has no such level."""
    deaths = _events(cells).map({"yes": 0, "no": 0, "competing": 1}).astype("Int64")
    return deaths if deaths.any() else None


def parse_labels(cells: pd.Series) -> pd.Series:
    """Text in which `Male` and `male.` are one label, under its commonest spelling. None where empty."""
    texts = as_text(cells)
    counts = texts.value_counts()
    keys = {text: _label_key(text) for text in counts.index}
    preferred = sorted(keys, key=lambda text: (counts[text], not text.isupper(), text[:1].isupper(), text))
    spelling = {keys[text]: text for text in preferred}
    return texts.map({text: spelling[key] or None for text, key in keys.items()}).astype(object)


def _label_key(text: str) -> str:
    plain = unicodedata.normalize("NFKC", text).casefold().replace("\u2019", "'")
    return " ".join(plain.removesuffix(".").split()) or plain


def parse_covariate(cells: pd.Series) -> pd.Series:
    """Floats if the column holds numbers or yes and no; else labels, ordered if they are on a known scale.

    Text among measurements is an error.
    """
    numbers, problems = read_numbers(cells)
    if not problems:
        return numbers
    answers, strange = read_choices(cells, {"yes": "y, true, 1, present", "no": "n, false, 0, absent"})
    if not strange:
        return answers.map({"yes": 1.0, "no": 0.0}).astype(float)
    texts = as_text(cells)
    known = texts.map({text: not is_unknown(text) for text in texts.unique()}).astype(bool)
    measured = texts[texts.str.fullmatch(MEASUREMENT)]
    many = measured.nunique() > MOST_CODES or measured.str.contains(r"[.,]\d").any()
    if many and 2 * len(measured) >= known.sum():
        return _checked(cells, (numbers, problems))
    return in_known_order(parse_labels(texts.where(known, "")))
