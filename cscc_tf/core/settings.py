"""All settings, and how they are read from study.yaml and `--set key=value`."""

import difflib
import os
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Literal

from platformdirs import user_cache_path
from pydantic import Field, ValidationError

from cohorts.errors import InputError
from cscc_tf.core.options.base import Names, Options
from cscc_tf.core.options.finetune import FinetuneOptions
from cscc_tf.core.options.grade import GradeOptions
from cscc_tf.core.options.outlines import OutlineOptions
from cscc_tf.core.options.pretrain import PretrainOptions
from cscc_tf.core.options.report import ReportOptions
from cscc_tf.core.options.risk import AreaOptions, RiskOptions
from cscc_tf.core.options.slides import StainOptions, TileOptions, TissueOptions
from cscc_tf.core.options.statistics import StatisticsOptions
from cscc_tf.core.options.table import Columns, StagingOptions, TableOptions
from cscc_tf.core.options.tune import TuneOptions
from cscc_tf.core.options.validation import ValidationOptions
from cscc_tf.core.yaml_text import parse_yaml

# These say where work is done, and cannot change a result.
PLACEMENT = ("cache", "cluster")


class Settings(Options):
    """The settings of a study."""

    outcome: str | None = None
    """The column to predict. Empty: `metastasis` for risk, `grade` for grade."""
    time: str | None = None
    """For risk: the column of months to the event or, without one, to the last contact."""
    levels: Names | None = None
    """For grade: the outcome's ordered levels, best first. Empty: normal, well, moderate, poor."""
    classes: Names | None = None
    """For grade: the outcome's classes, if they have no order."""
    clinical_predictors: Names = ()
    """Columns, such as [age, bwh], for two further models: of those alone, and of those with the slides."""
    recipe: Literal["fast", "paper"] = "fast"
    """cSCCNet: `fast` trains two heads on a frozen backbone; `paper` trains all layers, for a GPU."""
    backbone: str = "hf://timm/resnet50.tv_in1k"
    """The tile encoder: hf://OWNER/MODEL, a folder, a .keras or .onnx file, or a name that Keras knows."""
    pretrained: bool = True
    """False starts the backbone from random weights."""
    epochs: int | None = Field(default=None, ge=1)
    """Passes over the training data. Empty: each model's own default."""
    seed: int = Field(default=0, ge=0, lt=2**31)
    """Seeds every random choice."""
    precision: Literal["auto", "float32"] = "auto"
    """`auto` encodes in int8 or bfloat16 where that is faster, and lets cSCCNet's screen skip tiles."""
    cache: Path | None = None
    """Folder for tile features and compiled networks. Empty: $CSCC_CACHE, or the user's cache folder."""
    cluster: str | None = None
    """A Dask scheduler's address, or a file that describes a job queue. Empty: this machine."""
    tuned_on: dict[str, Any] | None = None
    """Whom the search behind these settings saw. `cscc tune` writes it."""
    columns: Columns = {}
    """Your table's header for a known column, such as `metastasis: Mets`; or its header, unit and values."""
    table: TableOptions = TableOptions()
    staging: StagingOptions = StagingOptions()
    tile: TileOptions = TileOptions()
    tissue: TissueOptions = TissueOptions()
    stain: StainOptions = StainOptions()
    area: AreaOptions = AreaOptions()
    risk: RiskOptions = RiskOptions()
    finetune: FinetuneOptions = FinetuneOptions()
    pretrain: PretrainOptions = PretrainOptions()
    grade: GradeOptions = GradeOptions()
    outlines: OutlineOptions = OutlineOptions()
    report: ReportOptions = ReportOptions()
    statistics: StatisticsOptions = StatisticsOptions()
    validation: ValidationOptions = ValidationOptions()
    tune: TuneOptions = TuneOptions()

    @property
    def layout(self) -> dict[str, Any]:
        """The keywords of the table readers: `read_cohort(path, **settings.layout)`."""
        return self.table.model_dump(exclude={"name"}) | self.model_dump(include={"columns"})

    @property
    def comparison(self) -> dict[str, Any]:
        """The keywords of a comparison with staging: `analyse(table, **settings.comparison)`."""
        return self.statistics.model_dump(exclude={"png", "xlsx"}) | {"variants": self.staging.variants}

    @property
    def cache_folder(self) -> Path:
        folder = self.cache or os.environ.get("CSCC_CACHE") or user_cache_path("cscc-tf")
        return Path(folder).expanduser().absolute()

    def with_options(self, options: Mapping[str, Any]) -> "Settings":
        """With the options that a command was given. Levels and classes go with the outcome they were for."""
        given = {key: value for key, value in options.items() if value is not None}
        other_outcome = self.outcome is not None and given.get("outcome", self.outcome) != self.outcome
        outdated = ("levels", "classes") if other_outcome or {"levels", "classes"} & set(given) else ()
        return self.updated({key: None for key in outdated if getattr(self, key)} | given)

    def updated(self, changes: Mapping[str, Any]) -> "Settings":
        """A copy with dotted keys, or nested sections, replaced and checked."""
        values = self.model_dump(exclude_unset=True)
        for key, value in changes.items():
            _assign(values, key, value)
        try:
            return Settings.model_validate(values)
        except ValidationError as error:
            raise InputError("\n".join(dict.fromkeys(map(_explain, error.errors())))) from None


def load_settings(
    config: Path | str | None = None, overrides: Mapping[str, Any] | Iterable[str] = ()
) -> Settings:
    """Settings from a YAML file, then from overrides given as a mapping or as "key=value" texts."""
    settings = Settings() if config is None else _read(Path(config))
    return settings.updated(overrides if isinstance(overrides, Mapping) else dict(map(_parse, overrides)))


def flatten(nested: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested mappings as one mapping with dotted keys."""
    flat: dict[str, Any] = {}
    for key, value in nested.items():
        inner = isinstance(value, Mapping) and value
        flat |= flatten(value, f"{prefix}{key}.") if inner else {f"{prefix}{key}": value}
    return flat


def _read(config: Path) -> Settings:
    try:
        values = parse_yaml(config.read_bytes()) or {}
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read the settings in {config}: {error}") from None
    if not isinstance(values, dict):
        raise InputError(f"{config} must hold `key: value` lines, as `cscc init` writes them.")
    spellings = Counter(name for key, value in values.items() for name in flatten({key: value}))
    if twice := [name for name, count in spellings.items() if count > 1]:
        raise InputError(f"{config} gives {twice[0]} both with a dot and inside its section. Keep one.")
    if isinstance(values.get("cache"), str):
        values["cache"] = config.absolute().parent / Path(values["cache"]).expanduser()
    try:
        return Settings().updated(values)
    except InputError as error:
        raise InputError(f"{config}: {error}") from None


def _parse(text: str) -> tuple[str, Any]:
    key, equals, value = text.partition("=")
    if not equals:
        raise InputError(f"--set {text}: write it as key=value, such as tile.size=224.")
    try:
        return key.strip(), parse_yaml(value)
    except ValueError:
        raise InputError(f"--set {text}: the value is not valid YAML. Put text in quotes.") from None


def _assign(values: dict[str, Any], key: str, value: Any) -> None:
    """Set one dotted key. A section is merged into, so that its other keys stay."""
    name, _, rest = str(key).partition(".")
    field = Settings.model_fields.get(name)
    if not rest and field and isinstance(field.default, Options) and isinstance(value, Mapping | None):
        for inner, item in (value or {}).items():
            _assign(values, f"{name}.{inner}", item)
        return
    *sections, last = str(key).split(".")
    for section in sections:
        if not isinstance(values.get(section), dict):
            values[section] = {}
        values = values[section]
    values[last] = value


def _explain(error: Mapping[str, Any]) -> str:
    known = list(flatten(Settings().model_dump()))
    key = ".".join(map(str, error["loc"]))
    if error["type"] != "extra_forbidden":
        # A union adds the name of each member that failed to the location.
        key = next((name for name in known if key.startswith(f"{name}.")), key)
        return f"Setting {key}={error['input']!r}: {error['msg'].removeprefix('Value error, ')}."
    key = next(iter(flatten({key: error["input"]})))
    namesakes = [name for name in known if name.endswith(f".{key}")]
    nearest = namesakes or difflib.get_close_matches(key, known, n=1, cutoff=0)
    return f"Unknown setting {key}. Did you mean {' or '.join(nearest)}?"
