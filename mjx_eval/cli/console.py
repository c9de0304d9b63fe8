"""What commands show: progress on stderr, results on stdout."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator
from typing import Any

from rich import progress
from rich.console import Console
from rich.text import Text

from mjx_eval.cli.flags import with_flags
from mjx_eval.support.tables import Table


def show(*things: Any) -> None:
    """Print tables and plain text."""
    for thing in things:
        if isinstance(thing, Table):
            thing = dataclasses.replace(thing, notes=[with_flags(note) for note in thing.notes])
        elif isinstance(thing, str):
            thing = with_flags(thing)
        Console(markup=False, highlight=False).print(thing, soft_wrap=isinstance(thing, str))


class _Speed(progress.ProgressColumn):
    def render(self, task: progress.Task) -> Text:
        speed = task.finished_speed or task.speed
        return Text(f"{speed:,.0f} {task.fields['unit']}/s" if speed else "starting")


@contextlib.contextmanager
def progress_bar(title: str, unit: str = "frames") -> Iterator[Callable[[int, int], None]]:
    """Yields a function that takes (done, to do)."""
    console = Console(stderr=True)
    bar = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        _Speed(),
        progress.TimeRemainingColumn(),
        console=console,
        transient=True,
        refresh_per_second=2,
        disable=not console.is_terminal,
    )
    task, tenths = bar.add_task(title, total=None, unit=unit), 0

    def update(done: int, to_do: int) -> None:
        nonlocal tenths
        bar.update(task, completed=done, total=to_do)
        # A log file gets a line for each tenth of a long job.
        state = bar.tasks[0]
        if bar.disable and (state.elapsed or 0) > 30 and 10 * done // to_do > tenths:
            tenths = 10 * done // to_do
            left = f"{state.time_remaining or 0:.0f} s left"
            console.out(f"{title}: {done / to_do:.0%}, {_Speed().render(state)}, {left}")

    with bar:
        yield update
