"""A finished export of many files, moved into a folder that may already hold some."""

from __future__ import annotations

from contextlib import ExitStack
from pathlib import Path
from tempfile import mkdtemp


def merge(draft: Path, folder: Path, emptying: bool) -> None:
    """Every step is undone if a later one fails. Replaced files wait beside the draft till then."""
    aside = Path(mkdtemp(dir=draft.parent))
    with ExitStack() as undo:

        def move(source: Path, target: Path) -> None:
            source.rename(target)
            undo.callback(target.rename, source)

        if emptying:
            for old in sorted(folder.iterdir()):
                move(old, aside / f"old-{old.name}")
        for number, new in enumerate(sorted(draft.rglob("*"))):  # a folder before its files
            target = folder / new.relative_to(draft)
            if not new.is_dir():
                if target.is_file():
                    move(target, aside / str(number))
                move(new, target)
            elif not target.is_dir():
                target.mkdir()
                undo.callback(target.rmdir)
        undo.pop_all()
