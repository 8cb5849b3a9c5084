"""A statement's parameters, made fit for DuckDB."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import pairwise
from typing import Any

from thalweg.binder import Parameters
from thalweg.binder.parsing.tokens import tokens
from thalweg.cancellation import checkpoint
from thalweg.errors import QueryError


def plain(parameters: object) -> Parameters:
    """A copy, since the caller may change a value before the result is read.

    It has Python's own numbers in place of NumPy's, which are what pandas hands out.
    """
    if parameters is None:
        return None
    if isinstance(parameters, Mapping):
        return {name: _plain(value) for name, value in parameters.items()}
    if isinstance(parameters, list | tuple):
        return list(map(_plain, parameters))
    raise QueryError(f"Parameters must be a dict or a list, not {type(parameters).__name__}")


def used(parameters: Parameters, sql: str) -> Parameters:
    """Of named parameters, those that the SQL mentions. DuckDB refuses any others."""
    if not isinstance(parameters, Mapping):
        return parameters
    words = [token.text.lower() for token in tokens(sql)]
    names = {name for mark, name in pairwise(words) if mark == "$"}
    return {name: value for name, value in parameters.items() if str(name).lower() in names}


def _plain(value: Any) -> Any:
    checkpoint()
    kind = type(value)
    if kind is list or kind is tuple:
        return kind(map(_plain, value))
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if kind is bytearray or kind is memoryview:
        return bytes(value)
    if kind.__module__ == "numpy":
        return value.tolist() if value.dtype.kind in "biuf" else value.copy()
    return value
