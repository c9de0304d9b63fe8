from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Args:
    """Show what can be fetched, and what is cached. Needs no network."""


def main(args: Args) -> None:
    from rich.filesize import decimal

    from mjx_eval.cli.console import show
    from mjx_eval.data.downloads.catalogue import ALIASES, CATALOGUE, cached_path
    from mjx_eval.data.downloads.hub import Revision
    from mjx_eval.support.files import cache_dir
    from mjx_eval.support.tables import Table

    rows, notes = [], [f"{alias} means {name}." for alias, name in ALIASES.items()]
    for name, download in CATALOGUE.items():
        licence, cached = download.licence, "no"
        if cached_path(name):
            files = [path for path in download.folder.rglob("*") if path.is_file()]
            cached = decimal(sum(file.stat().st_size for file in files))
        if revision := Revision.recorded_in(download.folder):
            licence = revision.licence
            notes.append(f"{name} is at revision {revision.revision}.")
        rows.append([name, download.summary, licence, cached])
    show(
        Table(["Name", "What", "Licence", "Cached"], rows, notes=notes),
        "The trackers pd and mini need no download.",
        f"The cache is {cache_dir()}; set MJX_EVAL_CACHE to move it.",
    )
