"""An export replaces only what it was asked to."""

from pathlib import Path

import pytest

import thalweg


def night(db, folder, rows, mode):
    query = f"FROM (VALUES {rows}) t(d, n)"
    db.sql(f"COPY ({query}) TO '{folder}' (FORMAT parquet, PARTITION_BY d, {mode})")


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.mark.parametrize(
    ("mode", "left"),
    [("APPEND", [1, 2, 3, 4]), ("OVERWRITE", [3, 4]), ("OVERWRITE_OR_IGNORE true", [1, 3, 4])],
)
def test_a_second_night(db, tmp_path, mode, left, monkeypatch):
    folder = tmp_path / "out"
    night(db, folder, "(1, 1), (2, 2)", mode)
    before, rename = contents(tmp_path), Path.rename
    with pytest.raises(thalweg.Error, match="late"):
        night(db, folder, "(2, 3), (3, error('late'))", mode)

    def failing(source, target):
        if target.parent == folder / "d=3":
            raise OSError(28, "No space")
        return rename(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "rename", failing)
        with pytest.raises(thalweg.Error, match="No space"):
            night(db, folder, "(2, 3), (3, 4)", mode)
    assert contents(tmp_path) == before
    night(db, folder, "(2, 3), (3, 4)", mode)
    db.attach("back", folder)
    assert db.sql("SELECT list(n ORDER BY n) FROM back").fetchall() == [(left,)]


def test_only_a_true_mode_touches_old_files(db, tmp_path):
    before = contents(tmp_path)
    with pytest.raises(thalweg.Error, match="already holds files"):
        night(db, tmp_path, "(1, 1)", "OVERWRITE false")
    with pytest.raises(thalweg.Error, match="needs PARTITION_BY"):
        db.sql("SELECT 1").write(tmp_path / "people.csv", append=True)
    assert contents(tmp_path) == before


@pytest.mark.parametrize(("value", "to"), [("$n", "$file"), ("?", "?"), ("$1", "$2")])
def test_the_path_may_be_a_parameter(db, tmp_path, value, to):
    path = tmp_path / "it's.csv"
    given = {"n": 7, "file": path} if to == "$file" else [7, str(path)]
    db.sql(f"COPY (SELECT {value} AS n) TO {to} (HEADER false)", given)
    assert path.read_text() == "7\n"


def test_no_other_sheet_is_lost(db, tmp_path):
    path = tmp_path / "a.xlsx"
    for sheet in "Raw", "raw":
        db.sql("SELECT 1 AS n").write(path, sheet=sheet)
    before = path.read_bytes()
    with pytest.raises(thalweg.Error, match="lose the sheet 'raw'"):
        db.sql("SELECT 2 AS n").write(path, sheet="Enriched")
    with pytest.raises(thalweg.Error, match="lose the sheet 'raw'"):
        db.sql(f"COPY (SELECT 2) TO '{path}' (SHEET 'Enriched')")
    assert path.read_bytes() == before
