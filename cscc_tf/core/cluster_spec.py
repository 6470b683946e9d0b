"""What `--cluster` may say: a scheduler's address, or the worker jobs to start."""

from pathlib import Path
from typing import Any, Literal, get_args

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from cohorts.errors import InputError
from cscc_tf.core.faults import list_faults
from cscc_tf.core.yaml_text import parse_yaml

Kind = Literal["local", "slurm", "sge", "pbs", "lsf"]
FORMS = (
    "a scheduler's address (tls://host:8786), a description such as slurm:jobs=4,cores=8,memory=32GB, "
    "or a YAML file that holds one"
)


class Jobs(BaseModel):
    """Worker jobs of one process each. Keys after `wait_minutes` go to dask-jobqueue under the same name."""

    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)

    kind: Kind
    jobs: int = Field(default=2, ge=1, le=1000)
    host: str | None = None
    wait_minutes: float = Field(default=240, gt=0)
    cores: int | None = Field(default=None, ge=1)
    memory: str | None = None
    walltime: str | None = None
    queue: str | None = None
    account: str | None = None
    project: str | None = None
    resource_spec: str | None = None
    interface: str | None = None
    python: str | None = None
    shebang: str | None = None
    log_directory: str | None = None
    local_directory: str | None = None
    job_extra_directives: list[str] | None = None
    job_directives_skip: list[str] | None = None
    job_script_prologue: list[str] | None = None

    def passed_on(self) -> dict[str, Any]:
        return self.model_dump(exclude={"kind", "jobs", "host", "wait_minutes"}, exclude_none=True)


def is_address(text: str) -> bool:
    return text.startswith(("tcp://", "tls://"))


def read_jobs(text: str) -> Jobs:
    """The jobs that `kind:key=value,...`, or the YAML file at `text`, describes."""
    kind, _, pairs = text.partition(":")
    if kind in get_args(Kind):
        described = {"kind": kind} | dict(_pair(pair) for pair in pairs.split(",") if pair)
    elif Path(text).is_file():
        described = _read_file(Path(text))
    else:
        raise InputError(f"--cluster {text} is not {FORMS}.")
    try:
        return Jobs.model_validate(described)
    except ValidationError as error:
        problems = list_faults(error)
        raise InputError(
            f"--cluster {text}: {problems}. The keys are {', '.join(Jobs.model_fields)}."
        ) from None


def _pair(text: str) -> tuple[str, str]:
    key, _, value = text.partition("=")
    return key.strip(), value.strip()


def _read_file(path: Path) -> Any:
    try:
        return parse_yaml(path.read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read the cluster description in {path}: {error}") from None
