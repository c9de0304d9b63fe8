"""Which of a dataset's clips are wanted."""

import fnmatch
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from mjx_eval.data.motions.listing import family_named
from mjx_eval.support.errors import InputError


@dataclass(frozen=True)
class Selection:
    families: Sequence[str] = ()
    match: str | None = None
    limit: int | None = None
    skip_flipped: bool = False

    def __post_init__(self) -> None:
        if self.limit is not None and self.limit < 1:
            raise InputError(f"`limit=` is {self.limit}; give 1 or more, or leave it out")

    def wanted_families(self, present: Iterable[str]) -> set[str]:
        """A family that no clip has is most likely mistyped."""
        present, wanted = set(present), set()
        words = [self.families] if isinstance(self.families, str) else self.families
        for label in (
            x for word in words for x in ([word] if word in present else word.split(","))
        ):
            label = family_named(label.strip())
            same = {label} & present or {f for f in present if f.casefold() == label.casefold()}
            if label and present and not same:
                raise InputError(
                    f"no clip is in the family {label!r}; `families=` takes"
                    f" {', '.join(sorted(present))}"
                )
            wanted |= same
        return wanted or present

    def wants(self, name: str) -> bool:
        return not (self.skip_flipped and "_flipped" in name) and _found(self.match or "", name)

    def may_want_part_of(self, name: str) -> bool:
        """Only a pattern with `#` looks inside files that it does not match by name."""
        file, mark, _ = (self.match or "").rpartition("#")
        return self.wants(name) or bool(mark and _found(file, name))


def _found(pattern: str, name: str) -> bool:
    pattern, name = pattern.casefold().replace("\\", "/"), name.casefold()
    return pattern in name or fnmatch.fnmatchcase(name, f"*{pattern}*")
