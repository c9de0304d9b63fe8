"""Folders of pairs in the published layout, written without the product's own writer."""

import io
import json

import numpy as np
import pyarrow
import pyarrow.parquet

from mjx_eval.data.clip import FAMILIES
from mjx_eval.scorer.humanscore.features import BLOCK_WIDTHS

LEAD_IN = 2  # frames before each window, which `start_frame` skips


def window(frames, shake, random):
    """A robot that stands `shake` rad of noise away from its reference."""
    blocks = {name: np.zeros((frames, width), "f") for name, width in BLOCK_WIDTHS.items()}
    blocks["ref_pose"][:] = blocks["imu_pose"][:] = [0, 0, 0.78, 1, 0, 0, 0]
    blocks["acu_kpt2gv_pose"][:] = np.tile(np.eye(4).ravel(), 14)
    for name in ("joint_pos", "joint_vel"):
        blocks[name][:] = random.normal(0, shake, (frames, 29))
    blocks["foot_contact"][:] = shake
    return blocks


def npz(blocks):
    padded = {k: np.pad(v, ((LEAD_IN, 0), (0, 0)), constant_values=9) for k, v in blocks.items()}
    np.savez_compressed(content := io.BytesIO(), **padded)
    return content.getvalue()


def record(name, motion, both, choice, family="Daily"):
    """`choice` is the index of the better candidate, or a `choice_type`."""
    frames = len(both[0]["ref_pose"])
    ends = {"start_frame": LEAD_IN, "end_frame": LEAD_IN + frames}
    strict = choice in (0, 1)
    return {
        **dict.fromkeys(["record_id", "pair_id"], name),
        **{"motion_id": motion, "category": family, "tracker_pair_key": "alpha|omega"},
        **{"candidate_0_tracker": "alpha", "candidate_1_tracker": "omega"},
        **{"choice_type": "preference" if strict else choice, "invalid": choice == "bad_traj"},
        "preferred_candidate_idx": choice if strict else None,
        **{"source_start_frame": 0, "source_end_frame": frames, "num_frames": frames, "fps": 50},
        **{"candidate_0_npz": npz(both[0]), "candidate_1_npz": npz(both[1]), "motion_npz": b""},
        "annotation_json": json.dumps(
            {"candidates": [ends | {"candidate_idx": i} for i in (0, 1)]}
        ),
    }


def steady_is_better(prefix, count, labelled=True):
    """Two pairs to a motion, of 6 to 8 frames, in which the one that shakes less is preferred."""
    random, records = np.random.default_rng([*prefix.encode()]), []
    for i in range(count):
        shakes = random.permutation([random.uniform(0.05, 0.3), random.uniform(0.5, 1)])
        both = [window(6 + i % 3, shake, random) for shake in shakes]
        choice = int(shakes.argmin()) if labelled else None
        records.append(
            record(f"{prefix}{i}", f"{prefix}-{i // 2}", both, choice, FAMILIES[i // 2 % 4])
        )
    return records


def write_pairs(folder, train, test, shards=2, **manifest):
    for split, records in (("train", train), ("test", test)):
        (folder / split).mkdir(parents=True)
        rows = [row | {"record_idx": i} for i, row in enumerate(records)]
        count = min(shards, len(rows))
        for n in range(count):
            table = pyarrow.Table.from_pylist(
                rows[n * len(rows) // count : (n + 1) * len(rows) // count]
            )
            path = folder / split / f"{split}-{n:05d}-of-{count:05d}.parquet"
            pyarrow.parquet.write_table(table, path, row_group_size=5)
        listing = {"split": split, "record_ids": [row["record_id"] for row in rows]}
        (folder / f"{split}.json").write_text(json.dumps(listing | manifest))
    return folder
