"""What the folders and names of image files say of their patient, slide and class."""

import re
from collections.abc import Sequence
from pathlib import PurePath

import pandas as pd

from cohorts.errors import InputError
from cohorts.problems import quoted
from cscc_tf.intake.outcomes import MOST_LEVELS
from cscc_tf.slides.positions import named_position

# Folders that say nothing of whose tissue they hold.
NEUTRAL = re.compile(
    r"train(ing)?|test(ing)?|val(id|idation)?|dev|images?|imgs?|tiles?|patch(es)?|slides?|data|he|\d+(\.\d+)?x",
    re.IGNORECASE,
)
NUMBERED_CLASS = re.compile(r"(class|grade|label|g)[ _-]?\d|\d\d?[ _.-]+\D+", re.IGNORECASE)
CLASS_IN_NAME = re.compile(r"(?<![a-z])(?:class|label)[_-]?([^\W_]+)$", re.IGNORECASE)
MOST_BARE_CLASSES = 4


class PatientPattern:
    """A regular expression whose first group, or else whole match, is the patient's id within a name."""

    def __init__(self, pattern: str) -> None:
        try:
            self._pattern = re.compile(pattern)
        except re.error as error:
            raise InputError(f"--patient {pattern}: this is no regular expression ({error}).") from None

    def of(self, names: Sequence[str]) -> list[str]:
        """Empty for a name that does not hold the pattern."""
        ids = [
            (found := self._pattern.search(name)) and found[min(1, self._pattern.groups)] for name in names
        ]
        if names and not any(ids):
            raise InputError(
                f"--patient {self._pattern.pattern} is in none of the names, such as {quoted(names, 3)}."
            )
        return [found or "" for found in ids]


def read_paths(files: Sequence[PurePath]) -> pd.DataFrame:
    """For each image: its `label` and `patient` by its folders, the `folder` of its slide, and the `slide`
    that its name starts with. Each may be empty. `placed` says whether its name holds a position."""
    parents = [file.parent.parts for file in files]
    telling = {parts: [part for part in parts if not NEUTRAL.fullmatch(part)] for parts in set(parents)}
    depths = range(max(map(len, telling.values())))
    names = [{parts[depth] for parts in telling.values() if depth < len(parts)} for depth in depths]
    of_class = next((depth for depth in depths if _are_classes(names[depth])), None)
    of_owner = [depth for depth in depths if len(names[depth]) > 1 and not _are_classes(names[depth])]
    rows = []
    for file, parent in zip(files, parents, strict=True):
        parts, (slide, position) = dict(enumerate(telling[parent])), named_position(file)
        in_name = CLASS_IN_NAME.search(file.stem)
        owners = [parts[depth] for depth in of_owner if depth in parts]
        label = in_name[1] if in_name else "" if of_class is None else parts.get(of_class, "")
        rows.append((label, next(iter(owners), ""), "/".join(owners), slide, position is not None))
    return pd.DataFrame(rows, columns=["label", "patient", "folder", "slide", "placed"])


def _are_classes(names: set[str]) -> bool:
    """Classes are few, and are words, or numbers from 0. Patients' ids hold digits."""
    if names == set(map(str, range(min(len(names), MOST_BARE_CLASSES)))):
        return len(names) > 1
    worded = all(NUMBERED_CLASS.fullmatch(name) or not re.search(r"\d", name) for name in names)
    return worded and 1 < len(names) <= MOST_LEVELS
