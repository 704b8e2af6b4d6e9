"""Look at a hospital's export, and draft its export.toml."""

from dataclasses import dataclass
from pathlib import Path

import tyro

from clinzoo.scripts.command import execute


@dataclass(frozen=True)
class Flags:
    """Look at the tables of a hospital's export, and write an export.toml for you to correct."""

    folder: tyro.conf.Positional[Path]
    """The folder of the tables."""
    out: Path | None = None
    """The file to write; export.toml in the folder by default."""
    overwrite: bool = False
    """Replace that file if it exists."""
    knowledge: Path | None = None
    """Your own rows for the table of clinical knowledge, such as your hospital's names."""


def run(flags: Flags) -> None:
    from clinzoo.datasets.drafting.draft import draft_layout
    from clinzoo.datasets.export.layout_file import NAME, find_layout_file
    from clinzoo.datasets.meanings import Knowledge
    from clinzoo.report.terminal import say
    from clinzoo.runtime.atomic import check_free, new_file

    existing = find_layout_file(flags.folder) if flags.folder.is_dir() else None
    out = flags.out or existing or flags.folder / NAME
    check_free(out, flags.overwrite)
    draft = draft_layout(flags.folder, Knowledge.load(flags.knowledge))
    with new_file(out, flags.overwrite) as file:
        file.write_text(draft.text, encoding="utf-8")
    say(draft.text)
    say(f"Wrote {out}, with {len(draft.doubts)} places marked CHECK.")
    if out.parent.resolve() != flags.folder.resolve():
        say(f"To use it, move it into {flags.folder} as {NAME}.")
    say(f"Next: clinzoo prepare --data events:{flags.folder} --hours 24 --out cohort.npz")


if __name__ == "__main__":
    execute(Flags, run)
