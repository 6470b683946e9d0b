"""Compares a run's record with an earlier one, to decide whether it continues that run."""

from collections.abc import Mapping
from typing import Any

from cscc_tf.core.settings import PLACEMENT, Settings, flatten

# These settings change only how results are drawn.
DRAWING = ("report", "statistics.png", "statistics.xlsx", "validation.misclassified", "validation.examples")
# These are read after the last slide, fold or trial, and change only the analysis.
ANALYSIS = (
    *("staging", "validation.against"),
    *("statistics.adjust", "statistics.covariates", "statistics.subgroups"),
)
DIFFERENCES_NAMED = 5

RunJson = dict[str, Any]
Changes = dict[str, tuple[Any, Any]]


def differences(earlier: RunJson, now: RunJson) -> list[str]:
    """Why the earlier run is another run, in words. Empty if this one may resume or repeat it."""
    if earlier["command"] != now["command"]:
        return [f"it was `cscc {earlier['command']}`"]
    unfinished = earlier["status"] != "done"
    if unfinished and "work" not in earlier:
        return ["an earlier version of cscc-tf started it"]
    # A finished analysis may have been quoted, so replacing it takes --overwrite.
    harmless = PLACEMENT + DRAWING + (ANALYSIS if unfinished else ())
    named = {key: pair for key, pair in _setting_changes(earlier, now).items() if not _among(key, harmless)}
    if unfinished:
        # Its finished pieces would be joined to those of other code, under one record of versions.
        named |= _changes(earlier.get("versions", {}) | {"python": ""}, now["versions"] | {"python": ""})
    found = [
        f"{key} was {old}, now {new}" if len(str(old)) < 60 else f"{key} changed"
        for key, (old, new) in named.items()
    ]
    # Version 0.1.0 recorded fewer kinds of input.
    inputs = {
        key: value for key, value in now["inputs"].items() if "work" in earlier or key in earlier["inputs"]
    }
    found += [f"{key} changed" for key in _changes(earlier["inputs"], inputs)]
    more = len(found) - DIFFERENCES_NAMED
    return found if more <= 0 else [*found[:DIFFERENCES_NAMED], f"{more} more differences"]


def report_differs(earlier: RunJson, now: RunJson) -> bool:
    """Whether a setting of the analysis or of the drawing has changed."""
    return any(_among(key, DRAWING + ANALYSIS) for key in _setting_changes(earlier, now))


def _setting_changes(earlier: RunJson, now: RunJson) -> Changes:
    """A setting that did not exist when the earlier run was recorded counts as its default."""
    new, defaults = flatten(now["settings"]), flatten(Settings().model_dump(mode="json"))
    old = {key: value for key, value in defaults.items() if key in new and value != {}}
    old |= flatten(earlier["settings"])
    if "work" not in earlier:
        old |= _meant_in_first_release(old, new, earlier["command"])
    return _changes(*({key: value for key, value in each.items() if value != {}} for each in (old, new)))


def _meant_in_first_release(old: Mapping[str, Any], new: Mapping[str, Any], command: str) -> dict[str, Any]:
    """Today's values for those `grade` settings of version 0.1.0 whose defaults have since changed."""
    published = {
        "grade.learning_rate": old["grade.learning_rate"],
        "grade.ranked_tiles": 128,
        "grade.width": old["grade.width"] or (256 if old["grade.model"] == "racr" else "the published one"),
    }
    if not command.endswith("grade"):  # nothing else trained a bag model
        return {key: new[key] for key in (*published, "grade.model")}
    if old["recipe"] == "paper":  # its empty settings still mean the published values
        unset = old["grade.learning_rate"] == 1e-4 and new["grade.learning_rate"] is None
        published = {"grade.learning_rate": None} if unset else {}
    was_default = (old["grade.model"], new["grade.model"]) == ("racr", "auto")
    return published | ({"grade.model": "auto"} if was_default else {})


def _changes(before: Mapping[str, Any], after: Mapping[str, Any]) -> Changes:
    old, new = flatten(before), flatten(after)
    return {key: (old.get(key), new.get(key)) for key in sorted(old | new) if old.get(key) != new.get(key)}


def _among(key: str, sections: tuple[str, ...]) -> bool:
    return any(key == section or key.startswith(f"{section}.") for section in sections)
