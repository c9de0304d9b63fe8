"""Names for several things that must be told apart."""

from collections import Counter
from collections.abc import Sequence


def distinct_names(choices: Sequence[Sequence[str]]) -> list[str]:
    """Each thing's first choice. Namesakes go on to their next, and in the end get a number.

    Case is ignored, since a name may become a folder's.
    """
    names = [first for first, *_ in choices]
    for turn in range(1, max(map(len, choices), default=0)):
        uses = Counter(name.casefold() for name in names)
        names = [
            own[turn] if uses[name.casefold()] > 1 and turn < len(own) else name
            for name, own in zip(names, choices, strict=True)
        ]
    taken: dict[str, str] = {}
    for name in names:
        numbered, copies = name, 1
        while numbered.casefold() in taken:
            copies += 1
            numbered = f"{name}-{copies}"
        taken[numbered.casefold()] = numbered
    return list(taken.values())


def counted(count: int, thing: str) -> str:
    return f"1 {thing}" if count == 1 else f"{count:,} {thing}s"


def first_few(names: Sequence[str], most: int = 5) -> str:
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest
