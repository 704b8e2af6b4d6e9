"""Progress, shown when the ``clinzoo`` logger is at INFO: a bar on a terminal, lines elsewhere."""

import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

Item = TypeVar("Item")

log = logging.getLogger("clinzoo")
console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


@contextmanager
def stage(description: str, total: int | None = None) -> Iterator[Callable[[int, str], None]]:
    """Announces a piece of work, and yields a function that takes the count done and a note."""
    log.info("%s", description)
    columns = BarColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)
    shown = console.is_terminal and log.isEnabledFor(logging.INFO)
    with Progress(*columns, console=console, transient=True, disable=not shown) as bar:
        task = bar.add_task("", total=total)

        def advance(done: int, note: str) -> None:
            bar.update(task, completed=done, description=note)
            if not shown and total and done % max(total // 10, 1) == 0:
                log.info("  %s", note)

        yield advance


def counted(items: Iterable[Item], description: str, unit: str) -> Iterator[Item]:
    """Yields the items, and shows how many have passed."""
    with stage(description) as advance:
        for done, item in enumerate(items, 1):
            if done % 100 == 0:
                advance(done, f"{done:,} {unit}")
            yield item
