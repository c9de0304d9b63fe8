"""Pairs of rollout windows in the published layout: a manifest and Parquet shards per split."""

import contextlib
import io
import itertools
import json
import math
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple, get_args

import numpy as np

from mjx_eval.scorer.humanscore.features import BLOCK_WIDTHS
from mjx_eval.support.array_files import open_member, read_npy
from mjx_eval.support.errors import InputError
from mjx_eval.support.extras import require
from mjx_eval.support.files import write_text
from mjx_eval.support.formats import check_version

FORMAT_VERSION = 1
SPLITS = ("train", "test")
PAIR_FRAMES = 250
FEWEST_FRAMES = 4  # jerk needs this many
DATASET = "dataset"  # who gave a stored label that does not say

type Choice = Literal["first", "second", "similar", "bad_traj"]
CHOICES: tuple[Choice, ...] = get_args(Choice.__value__)
STRICT: tuple[Choice, Choice] = ("first", "second")
type Blocks = Mapping[str, np.ndarray]  # each (frames, width)

CANDIDATES = ("candidate_0_npz", "candidate_1_npz")
COLUMNS = {
    "record_idx": "int64",
    "record_id": "string",
    "pair_id": "string",
    "motion_id": "string",
    "category": "string",
    "tracker_pair_key": "string",
    "candidate_0_tracker": "string",
    "candidate_1_tracker": "string",
    "choice_type": "string",
    "invalid": "bool",
    "preferred_candidate_idx": "int64",
    "source_start_frame": "int64",
    "source_end_frame": "int64",
    "num_frames": "int64",
    "fps": "int64",
    **dict.fromkeys([*CANDIDATES, "motion_npz"], "binary"),
    "annotation_json": "string",
}
_ROWS_PER_GROUP, _ROWS_PER_SHARD = 8, 256


class Place(NamedTuple):
    shard: Path
    group: int
    row: int  # in its row group


@dataclass(frozen=True)
class Pair:
    """All but the arrays of one record."""

    record_id: str
    motion_id: str
    family: str
    trackers: tuple[str, str]
    frames: int
    starts: tuple[int, int]  # of the window in each candidate's arrays
    place: Place
    choice: Choice | None  # None until it is labelled
    labelled_by: str | None


def _parquet() -> Any:
    return require("pyarrow.parquet", "train")


@contextlib.contextmanager
def _blaming(file: Path) -> Iterator[None]:
    damage = (OSError, ValueError, LookupError, TypeError, EOFError, zipfile.BadZipFile, zlib.error)
    arrow_error = require("pyarrow", "train").ArrowException
    try:
        yield
    except InputError:
        raise
    except (*damage, arrow_error) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise InputError(
            f"{file} is damaged ({cause}); fetch it again, or make the pairs again"
        ) from error


def _open(shard: Path) -> Any:
    # With a buffer, a row group of any size is read a page at a time.
    return _parquet().ParquetFile(
        shard, buffer_size=2**20, pre_buffer=False, page_checksum_verification=True
    )


def read_split(folder: Path, split: str) -> tuple[list[Pair], set[str] | None]:
    """Its pairs, and the ids of those that validate if the manifest names them."""
    manifest_path = folder / f"{split}.json"
    if not manifest_path.is_file():
        raise InputError(
            f"{folder} holds no {manifest_path.name}; give a folder that `mjx-eval scorer pairs`"
            " wrote, or `preferences` after `mjx-eval fetch preferences`"
        )
    with _blaming(manifest_path):
        manifest = dict(json.loads(manifest_path.read_bytes()))
        check_version(manifest.get("format_version", 1), FORMAT_VERSION, manifest_path)
        listed = set(manifest["record_ids"])
        selection = manifest.get("model_selection")
        validating = set(selection["record_ids"]) if selection else None
    pairs = [pair for shard in _shards(folder, split) for pair in _read_records(shard)]
    if sorted(listed) != sorted(pair.record_id for pair in pairs):
        raise InputError(
            f"{manifest_path} lists other records ({len(listed)}) than the shards in"
            f" {folder / split} hold ({len(pairs)}); fetch them again, or make the pairs again"
        )
    return pairs, validating


def _shard_path(folder: Path, split: str, number: int, count: int) -> Path:
    return folder / split / f"{split}-{number:05d}-of-{count:05d}.parquet"


def _shards(folder: Path, split: str) -> list[Path]:
    digits = "[0-9]" * 5
    found = sorted((folder / split).glob(f"{split}-{digits}-of-{digits}.parquet"))
    count = int(found[0].stem[-5:]) if found else 0
    for number in range(count if len(found) < count else 0):
        if (shard := _shard_path(folder, split, number, count)) not in found:
            raise InputError(f"{shard} is missing; fetch it again, or make the pairs again")
    return found


def _read_records(shard: Path) -> list[Pair]:
    light = [name for name, kind in COLUMNS.items() if kind != "binary"]
    with _blaming(shard), _open(shard) as file:
        return [
            _pair(record, Place(shard, group, row))
            for group in range(file.num_row_groups)
            for row, record in enumerate(file.read_row_group(group, light).to_pylist())
        ]


def _pair(record: Mapping[str, Any], place: Place) -> Pair:
    for column in ("record_id", "motion_id", "category"):
        if not isinstance(record[column], str):
            raise ValueError(f"record {record['record_id']} has no {column}")
    annotation = json.loads(record["annotation_json"])
    starts = {int(c["candidate_idx"]): int(c["start_frame"]) for c in annotation["candidates"]}
    choice, frames = record["choice_type"], record["num_frames"]
    if choice == "preference":
        choice = dict(enumerate(STRICT))[record["preferred_candidate_idx"]]
    elif choice not in ("similar", "bad_traj", None):
        raise ValueError(f"record {record['record_id']} has the choice_type {choice!r}")
    if not 1 <= frames <= PAIR_FRAMES:
        raise ValueError(f"record {record['record_id']} has {frames} frames")
    return Pair(
        record["record_id"],
        record["motion_id"],
        record["category"],
        (record["candidate_0_tracker"], record["candidate_1_tracker"]),
        frames,
        (starts[0], starts[1]),
        place,
        choice,
        choice and annotation.get("labelled_by", DATASET),
    )


def read_rows(
    pairs: Iterable[Pair], columns: Sequence[str] = CANDIDATES
) -> Iterator[tuple[Pair, dict[str, Any]]]:
    """These columns of each pair. A run of pairs from one row group costs one pass over it."""
    for shard, of_shard in itertools.groupby(pairs, lambda pair: pair.place.shard):
        with _blaming(shard), _open(shard) as file:
            for group, of_group in itertools.groupby(of_shard, lambda pair: pair.place.group):
                wanted = {pair.place.row: pair for pair in of_group}
                rows = file.iter_batches(1, [group], list(columns), use_threads=False)
                for number, row in enumerate(itertools.islice(rows, max(wanted) + 1)):
                    if number in wanted:
                        yield wanted[number], row.to_pylist()[0]


def candidates(pair: Pair, row: Mapping[str, bytes], names: Sequence[str]) -> list[Blocks]:
    """These blocks of both candidates' windows, from a row that `read_rows` gave."""

    def block(file: zipfile.ZipFile, name: str, start: int) -> np.ndarray:
        array = read_npy(open_member(file, f"{name}.npy"), f"{pair.place.shard}'s {name}")
        array = array[start : start + pair.frames].astype(np.float32, copy=False)
        if array.shape != (shape := (pair.frames, BLOCK_WIDTHS[name])):
            raise ValueError(f"{name} of record {pair.record_id} is {array.shape}, not {shape}")
        if not np.isfinite(array).all():
            raise ValueError(f"{name} of record {pair.record_id} is not finite")
        return array

    with _blaming(pair.place.shard):
        files = [zipfile.ZipFile(io.BytesIO(row[column])) for column in CANDIDATES]
        return [
            {name: block(file, name, start) for name in names}
            for file, start in zip(files, pair.starts, strict=True)
        ]


def npz_bytes(arrays: Mapping[str, Any]) -> bytes:
    np.savez(content := io.BytesIO(), **arrays)
    return content.getvalue()


def with_label(
    row: Mapping[str, Any], choice: Choice | None, labelled_by: str | None
) -> dict[str, Any]:
    """The row with this label in its columns, and in the annotation that repeats them."""
    preference = {
        "choice_type": "preference" if choice in STRICT else choice,
        "preferred_candidate_idx": STRICT.index(choice) if choice in STRICT else None,
    }
    annotation = json.loads(row["annotation_json"])
    annotation |= {"preference": preference, "labelled_by": labelled_by}
    annotation.setdefault("meta", {}).setdefault("annotator_id", "majority")
    label = {"invalid": choice == "bad_traj", "annotation_json": json.dumps(annotation)}
    return {**row, **preference, **label}


def write_split(
    folder: Path, split: str, rows: Iterable[Mapping[str, Any]], count: int, **manifest: Any
) -> None:
    """Write `count` rows, each with every column but `record_idx`, a few at a time."""
    arrow = require("pyarrow", "train")
    schema = arrow.schema(COLUMNS.items())
    numbered = ({**row, "record_idx": number} for number, row in enumerate(rows))
    shards, ids = math.ceil(count / _ROWS_PER_SHARD), []
    (folder / split).mkdir()
    for number in range(shards):
        of_shard = itertools.islice(numbered, _ROWS_PER_SHARD)
        with _parquet().ParquetWriter(
            _shard_path(folder, split, number, shards),
            schema,
            compression="zstd",
            use_dictionary=False,
            write_statistics=False,
            write_page_checksum=True,
        ) as writer:
            while group := list(itertools.islice(of_shard, _ROWS_PER_GROUP)):
                writer.write_table(arrow.Table.from_pylist(group, schema))
                ids += [row["record_id"] for row in group]
    document = {"format_version": FORMAT_VERSION, "split": split, "record_ids": ids} | manifest
    write_text(folder / f"{split}.json", json.dumps(document, indent=1))
