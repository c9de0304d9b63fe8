"""A dataset of the real test split's shape, made of generated clips."""

import json
from pathlib import Path

import numpy as np
from scipy.stats import norm

from mjx_eval.data.generate import GENERATORS, generate_clip
from mjx_eval.support.threads import in_threads

# family -> (clips, mean seconds), from the HumanTracker paper
SHAPE = {
    "Daily": (974, 33),
    "HighlyDynamic": (268, 15),
    "Interaction": (1094, 16),
    "Ground": (164, 10),
}
FRAMES, LONGEST = 2_687_461, 6_000


def lengths_by_family(scale: float, shorten: float) -> dict[str, np.ndarray]:
    """Evenly spaced quantiles of a log-normal, so that a smaller split keeps the shape."""
    lengths = {}
    for family, (clips, seconds) in SHAPE.items():
        count = max(1, round(clips * scale))
        spread = np.exp(0.5 * norm.ppf((np.arange(count) + 0.5) / count))
        lengths[family] = seconds * spread / spread.mean()
    for _ in range(5):  # capping the longest takes a little from the total each time
        stretch = FRAMES * scale / sum(array.sum() for array in lengths.values())
        lengths = {
            family: np.minimum(array * stretch, LONGEST) for family, array in lengths.items()
        }
    return {f: (array / shorten).round().astype(int).clip(min=2) for f, array in lengths.items()}


def build_split(parent: Path, scale: float, shorten: float = 1) -> Path:
    """Write the split below `parent`, unless it is there already, and return its folder."""
    folder = parent / f"split-{scale:g}-{shorten:g}"
    if (folder / "test.json").exists():
        return folder

    def write(family: str, seed: int, frames: int) -> dict[str, object]:
        kinds = [kind for kind, (owner, _) in GENERATORS.items() if owner == family]
        kind = kinds[seed % len(kinds)]
        name = f"{family}/{kind}_{seed:05d}.npz"
        (folder / family).mkdir(parents=True, exist_ok=True)
        np.savez_compressed(folder / name, **generate_clip(kind, frames, seed)._asdict())
        return {"path": name, "category": family, "frames": frames}

    clips = [
        (family, seed, int(frames))
        for family, lengths in lengths_by_family(scale, shorten).items()
        for seed, frames in enumerate(lengths)
    ]
    entries = list(in_threads(lambda clip: write(*clip), clips))
    (folder / "test.json").write_text(json.dumps(entries))
    return folder
