"""Which clips come from one source motion, and so are not independent of each other."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from mjx_eval.data.motions.formats import motion_suffixes
from mjx_eval.data.motions.listing import family_named

# How the names of mirrored copies and of cut segments differ from their source's.
_DERIVED = re.compile(
    r"(^|[_\- ])(flipped|mirror(ed)?|(seg|segment|part|chunk|slice)[_\-]?\d+)(?=$|[_\-# ])"
    r"|(?-i:_M$|^M_)",
    re.IGNORECASE,
)


class Lineage(NamedTuple):
    """What shows where a clip came from. The last two may be empty."""

    name: str
    family: str
    source: str  # as a manifest says
    digest: str


def source_motions(clips: Iterable[Lineage]) -> list[str]:
    """A label for each clip. Clips are joined by their source, by their name, and by content."""
    same_as: dict[str, str] = {}

    def root(label: str) -> str:
        while (parent := same_as.setdefault(label, label)) != label:
            same_as[label] = label = same_as[parent]
        return label

    labels: list[str] = []
    first_with: dict[tuple[str, str], str] = {}
    for clip in clips:
        by_name = _source_by_name(clip)
        labels.append(label := clip.source or by_name)
        for clue in (("name", by_name), ("digest", clip.digest)):
            if clue[1]:
                low, high = sorted([root(label), root(first_with.setdefault(clue, label))])
                same_as[high] = low
    return [root(label) for label in labels]


def without_suffix(name: str) -> str:
    """`a/b.pkl#c` becomes `a/b#c`."""
    suffixes = "|".join(map(re.escape, motion_suffixes()))
    return re.sub(f"({suffixes})(?=#|$)", "", name, flags=re.IGNORECASE)


def _source_by_name(clip: Lineage) -> str:
    *folders, name = without_suffix(clip.name).split("/")
    folders = [folder for folder in folders if family_named(folder) != clip.family]
    parts = (_DERIVED.sub("", part).strip("_- ") for part in [*folders, name])
    source = "/".join(filter(None, parts))
    # Bare numbers, as in `segment_001` or `000`, name no motion outside their own family.
    return source if any(map(str.isalpha, source)) else f"{clip.family}/{source or name}"
