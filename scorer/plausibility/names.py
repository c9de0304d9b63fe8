"""Find the joints that the metrics need among the names that skeletons give them."""

import re
from collections.abc import Sequence

from mjx_eval.support.errors import InputError

# Best first, and no name is used twice. So "leg" is the knee unless there is a shin, "foot" the
# ankle unless there is an ankle, and "shoulder" the collar bone if there is an arm.
_PAIRED = {
    "knee": "knee kjc shin calf lowerleg lowleg shank tibia leg",
    "hip": "upleg upperleg thigh thighbend femur hip hjc leg",
    "ankle": "ankle ajc foot",
    "toe": "toebase toe toes toe0 bigtoe footindex ball foot footend ankleend",
    "heel": "heel",
    "elbow": "elbow ejc forearm forearmbend lowerarm lowarm radius",
    "shoulder": "upperarm uparm arm shldr shldrbend humerus shoulder sjc",
    "wrist": "wrist wjc hand",
    "hand": "hand handmiddle1 middle1 middle01 mid1 handindex1 index1 index handend wristend",
    "ear": "ear",
}
_SINGLE = {"head": "head nose", "spine": "abdomen spine1 spine01 spine"}
_SIDE_WORDS = {"l": ("l", "left"), "r": ("r", "right")}
_SPELLINGS = {
    f"{joint}_{side}": [
        {spelling for word in words for spelling in (word + alias, alias + word)}
        for alias in aliases.split()
    ]
    for joint, aliases in _PAIRED.items()
    for side, words in _SIDE_WORDS.items()
} | {joint: [{alias} for alias in aliases.split()] for joint, aliases in _SINGLE.items()}
TRUNK = ("hip_l", "hip_r", "shoulder_l", "shoulder_r")


def find_joints(names: Sequence[str], source: object) -> dict[str, int]:
    """Where in `names` each joint is. A prefix such as "mixamorig:" or "Bip01 " is passed over."""
    endings: dict[str, list[tuple[int, int]]] = {}
    for index, name in enumerate(names):
        words = re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", name[-100:])
        for skipped in range(len(words)):
            endings.setdefault("".join(words[skipped:]).lower(), []).append((skipped, index))
    found: dict[str, int] = {}
    for joint, choices in _SPELLINGS.items():
        for spellings in choices:
            matches = {match for spelling in spellings for match in endings.get(spelling, [])}
            best = sorted(match for match in matches if match[1] not in found.values())
            if joint in TRUNK and len(best) > 1 and best[0][0] == best[1][0]:
                raise InputError(
                    f"{source}: both {names[best[0][1]]!r} and {names[best[1][1]]!r} could be"
                    f" {joint}; keep one person in a file, with one name for each joint"
                )
            if best:
                found[joint] = best[0][1]
                break
    if missing := [joint for joint in TRUNK if joint not in found]:
        raise InputError(
            f"{source} has no joint that is recognised as {', '.join(missing)}; name the joint"
            " centres like left_hip, right_knee, left_shoulder, right_elbow"
        )
    return found
