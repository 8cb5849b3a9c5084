"""Runs the examples in README.md and docs/*.md, from the top of each page to the bottom.

Each page gets a new folder with the sample data of `samples.py`. A fenced block is treated by its
language:

    python     is run. A page's blocks share their names, and begin with `thalweg`, `db` (a session
               on the samples), `frame` (a DataFrame) and `day`
    sql        is run by `db.sql`
    sh, bash   is run by `bash -e`, but for lines that set up or test the project (make, pip, ...)
    toml       is saved as thalweg.toml, if its first line is `# thalweg.toml`
    any other  is ignored

Every PostgreSQL and MySQL URL is pointed at a throwaway server that holds the samples. A block with
any other URL needs a service that is not here, so it is only checked for syntax. A comment on the
line before a block changes its meaning:

    <!-- output -->           it is what the example before it prints
    <!-- not run: reason -->  it is only checked for syntax
"""

import os
import re
import subprocess
import sys
from pathlib import Path
from textwrap import dedent
from typing import NamedTuple

import pytest

import thalweg
from tests.docs import samples

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
FENCE = re.compile(r"(?:<!-- *([^\n]*?) *-->\n+)?^( *)```(\w*)\n(.*?)^\2```$", re.M | re.S)
SERVER = re.compile(r"""\b(postgres|mysql|mariadb)(?:ql)?://[^\s"']+""")
SETUP = re.compile(
    r"^\s*(\w+=\S+ )*(make|pipx?|uv|git|cd|source|\.|\S*pytest|\S*python3? -m|\.ci/\S+)(?!\S).*$",
    re.M,
)


class Block(NamedTuple):
    line: int
    mark: str
    language: str
    code: str


def blocks(text):
    for found in FENCE.finditer(text):
        line = text.count("\n", 0, found.start(4))
        yield Block(line, found[1] or "", found[3], dedent(found[4]))


class Reader:
    """Follows one page."""

    def __init__(self, page, request, capfd):
        self.page, self.request, self.capfd = page, request, capfd
        self.urls, self.printed = {}, ""
        self.names = {"__name__": __name__, "thalweg": thalweg, **samples.write_files(Path())}
        self.names["db"] = thalweg.connect(samples.SOURCES)
        request.addfinalizer(self.close)

    def follow(self, block):
        if block.mark == "output":
            assert self.printed.strip() == block.code.strip(), f"{self.page.name}:{block.line}"
        elif block.language == "toml" and block.code.startswith("# thalweg.toml\n"):
            Path("thalweg.toml").write_text(SERVER.sub(self.url, block.code))
        elif block.language in ("python", "sql", "sh", "bash"):
            shell = block.language in ("sh", "bash")
            code = SETUP.sub("", block.code.replace("\\\n", "")) if shell else block.code
            runs = not block.mark.startswith("not run: ") and "://" not in SERVER.sub("", code)
            code = "\n" * block.line + (SERVER.sub(self.url, code) if runs else code)
            (self.shell if shell else getattr(self, block.language))(code, runs)
            self.printed = self.capfd.readouterr().out

    def python(self, code, runs):
        compiled = compile(code, str(self.page), "exec", dont_inherit=True)
        if runs:
            exec(compiled, self.names)

    def sql(self, code, runs):
        if runs:
            self.names["db"].sql(code).fetchall()

    def shell(self, code, runs):
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        command = ["bash", "-eo", "pipefail", "-c" if runs else "-nc", code]
        subprocess.run(
            command, stdin=subprocess.DEVNULL, env=os.environ | {"PATH": path}, check=True
        )

    def url(self, found):
        kind = "postgres" if found[1] == "postgres" else "mysql"
        if kind not in self.urls:
            database = self.request.getfixturevalue(kind)
            samples.fill(database)
            self.urls[kind] = database.url
        return self.urls[kind]

    def close(self):
        for value in self.names.values():
            if isinstance(value, thalweg.Session):
                value.close()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_of_a_page(page, request, capfd, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    reader = Reader(page, request, capfd)
    for block in blocks(page.read_text()):
        reader.follow(block)


@pytest.mark.parametrize(
    ("text", "failure"),
    [
        ("```python\ndb.sql('FROM absent')\n```", thalweg.QueryError),
        ("```sql\nFROM absent\n```", thalweg.QueryError),
        ("```sh\nmake test\nfalse | cat\ntrue\n```", subprocess.CalledProcessError),
        ("```python\nprint(1)\n```\n<!-- output -->\n```text\n2\n```", AssertionError),
        ("<!-- not run: slow -->\n```python\nif\n```", SyntaxError),
    ],
)
def test_a_wrong_example_fails(text, failure, request, capfd, tmp_path, monkeypatch):
    (tmp_path / "page.md").write_text(text)
    with pytest.raises(failure):
        test_the_examples_of_a_page(tmp_path / "page.md", request, capfd, tmp_path, monkeypatch)
