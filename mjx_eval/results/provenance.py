"""What a result came from. A default is what holds for files that do not have the field."""

from collections.abc import Iterator, Mapping
from typing import Any

import msgspec

from mjx_eval.metrics import MetricSpec
from mjx_eval.protocols import HUMANTRACKER

OPAQUE = "calls Python"  # in place of the hash of code that cannot be traced whole


class _Record(msgspec.Struct, frozen=True, kw_only=True):
    pass


class TrackerRecord(_Record, frozen=True):
    name: str
    files: dict[str, str] = {}  # name -> sha256
    sha256: str | None = None  # of the weights and gains
    code_sha256: str | None = None  # of its traced program, where `files` are not all of it
    timestep: float | None = None
    clip_starts_at_robot: bool = False  # said only of a policy that can tell


class ScorerRecord(_Record, frozen=True):
    label: str
    file: str | None = None
    sha256: str | None = None
    window: int | None = None


class ClipsRecord(_Record, frozen=True):
    count: int
    frames: int | None = None
    sha256: str | None = None
    skipped: dict[str, str] = {}  # name -> why


class SceneRecord(_Record, frozen=True):
    file: str
    sha256: str


class SettingsRecord(_Record, frozen=True):
    termination: str
    save_rollouts: bool = False
    scene: SceneRecord | None = None


class RobotRecord(_Record, frozen=True):
    name: str = HUMANTRACKER.robot.name
    joints: tuple[str, ...] = HUMANTRACKER.robot.joints
    sha256: str | None = None  # of its model, unless it is the protocol's own robot


class ProtocolRecord(_Record, frozen=True):
    name: str = HUMANTRACKER.name
    rate: float = HUMANTRACKER.rate
    sha256: str | None = None  # of its traced code, unless it is a built-in one


class Identity(_Record, kw_only=True, frozen=True):
    """All that decides a run's numbers. A folder is resumed only if this is the same."""

    tracker: TrackerRecord
    scorer: ScorerRecord | None = None
    clips: ClipsRecord
    settings: SettingsRecord
    engine: str = ""
    off_protocol: dict[str, int | float | str] = {}
    protocol: ProtocolRecord = ProtocolRecord()
    robot: RobotRecord = RobotRecord()
    own_metrics_sha256: str | None = None  # of the traced code of those that the user passed in


class DeviceRecord(_Record, frozen=True):
    kind: str
    count: int
    hosts: int
    cpu_cores: int


class Sitting(_Record, frozen=True):
    """One process's work on a run."""

    device: DeviceRecord | None = None
    versions: dict[str, str] = {}
    date: str | None = None
    usage: dict[str, int | float] = {}


class Command(_Record, frozen=True):
    """Names as given, and paths made absolute; None for what was given as an object."""

    tracker: str | None = None
    weights: str | None = None
    motions: str | None = None
    scorer: str | None = None
    reading: dict[str, Any] = {}  # keywords of `find_motions`


class Provenance(Identity, kw_only=True, frozen=True):
    metrics: tuple[MetricSpec, ...] = tuple(metric.spec for metric in HUMANTRACKER.metrics)
    headline: tuple[str, ...] = HUMANTRACKER.headline
    undriven_joints: int = 0
    lanes: int | None = None
    engine_reason: str | None = None
    command: Command = msgspec.field(default_factory=Command)
    device: DeviceRecord | None = None  # these four are of the last sitting
    versions: dict[str, str] = {}
    date: str | None = None
    usage: dict[str, int | float] = {}
    resumed_from: tuple[Sitting, ...] = ()
    rescored_from: str | None = None

    @classmethod
    def from_json(cls, document: Mapping[str, Any]) -> "Provenance":
        return msgspec.convert(document, cls)

    def part[T: _Record](self, kind: type[T]) -> T:
        """Its Identity, or its last Sitting."""
        return kind(**{name: getattr(self, name) for name in kind.__struct_fields__})

    def __getitem__(self, key: str) -> Any:
        """A field as `results.json` has it."""
        return as_json(self)[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self.__struct_fields__)


def as_json(record: _Record) -> dict[str, Any]:
    return msgspec.json.decode(msgspec.json.encode(record))
