"""Python's CSV reader, for fields of any usual length.

`csv.field_size_limit` belongs to the application. Each instance of the module behind `csv` has a
limit of its own, so Thalweg loads a second one.
"""

from __future__ import annotations

import csv
from importlib.util import find_spec, module_from_spec
from types import ModuleType

_LONGEST_FIELD = 1 << 26


def _own_instance() -> ModuleType:
    spec = find_spec(csv.reader.__module__)
    assert spec is not None and spec.loader is not None
    module = module_from_spec(spec)
    spec.loader.exec_module(module)
    module.field_size_limit(_LONGEST_FIELD)
    return module


_module = _own_instance()
reader = _module.reader
Error: type[Exception] = _module.Error
