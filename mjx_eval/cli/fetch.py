from dataclasses import dataclass
from typing import Annotated

from tyro.conf import Positional, arg

from mjx_eval.data.downloads.catalogue import ALIASES, CATALOGUE, find_download
from mjx_eval.support.errors import InputError


@dataclass(frozen=True, kw_only=True)
class Args:
    """Download weights or datasets into the cache. Run the same command again to resume."""

    names: Annotated[Positional[tuple[str, ...]], arg(metavar="NAME ...")]
    """What to download; `mjx-eval list` shows the names."""


def main(args: Args) -> None:
    if not args.names:
        raise InputError(f"name what to fetch: any of {', '.join([*CATALOGUE, *ALIASES])}")
    for name in dict.fromkeys([find_download(name).name for name in args.names]):
        _fetch(name)


def _fetch(name: str) -> None:
    from mjx_eval.cli.console import progress_bar, show
    from mjx_eval.data.downloads.fetch import fetch

    with progress_bar(name, "kB") as bar:
        path = fetch(name, lambda done, to_do: bar(1 + done // 1000, 1 + to_do // 1000))
    show(f"{name} is in {path}")
