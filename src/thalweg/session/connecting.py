"""`connect`, which opens what sessions share, and gives the first of them."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

from thalweg.binder import parse
from thalweg.engines.duckdb.quoting import identifier
from thalweg.errors import Error
from thalweg.session.catalog.view_stores import DeferredView
from thalweg.session.config.options import Options, known_options
from thalweg.session.config.project import Project
from thalweg.session.session import Session
from thalweg.session.shared_state import SharedState
from thalweg.session.sql_text.error_positions import concealing


def connect(
    sources: Mapping[str, object] | None = None,
    *,
    config: str | os.PathLike[str] | None = None,
    **options: Any,
) -> Session:
    """Open a session on named sources: database URLs, SQLite files, data files and DataFrames.

    Nothing is read until a query needs it. The keywords are the fields of `Options`. `config` is
    the path of a thalweg.toml, over which the sources and keywords given here prevail.
    """
    if not isinstance(sources, Mapping | None):
        raise Error(
            'Give each source a name, as in connect({"shop": ...}). A thalweg.toml is passed as '
            "config=, and a file for local tables as database="
        )
    if not isinstance(config, str | os.PathLike | None):
        raise Error("config must be the path of a thalweg.toml")
    project = None if config is None else Project(config)
    if project is not None:
        options = project.options() | options
    chosen = Options(**known_options(options, Options))
    session = Session(SharedState(chosen), chosen)
    try:
        for name, source in (sources or {}).items():
            session.attach(name, source)
        if project is not None:
            _add_project_sources(session, project)
            _add_project_views(session, project)
    except BaseException:
        session.close()
        raise
    return session


def _add_project_sources(session: Session, project: Project) -> None:
    for name in project.source_names:
        if not session.source_named(name):
            location, options = project.source(name)
            with project.blaming("sources", name):
                session.attach(name, location, **options)


def _add_project_views(session: Session, project: Project) -> None:
    """They are not stored in a `database` file, and they prevail over the views that it has."""
    for name, query in project.views.items():
        blaming = partial(_blaming_view, project, name, str(query))
        with blaming():
            statements = parse(query) if isinstance(query, str) else []
            if [statement.kind for statement in statements] != ["query"]:
                raise Error("It must be one query, in quotes")
            if name in project.source_names:
                raise Error("A source has that name")
        if not session.source_named(name):
            sql = f"CREATE VIEW {identifier(name)} AS {statements[0].text}"
            session.catalog.shared.views.defer(DeferredView(name, sql, blaming))


@contextmanager
def _blaming_view(project: Project, name: str, sql: str) -> Iterator[None]:
    with project.blaming("views", name), concealing(sql):
        yield
