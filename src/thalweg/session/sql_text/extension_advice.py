"""What to do in place of loading a DuckDB extension, which a session never does."""

from __future__ import annotations

import re

_INSTALL = re.compile(r"\s*Please try installing and loading the (\w+) extension.*", re.DOTALL)
_ADVICE = {
    "httpfs|aws|azure": (
        "Attach an s3:// URL as a source. For any other URL, download the file, or pass an fsspec"
        " file system as filesystem= to db.attach"
    ),
    "excel": "Attach the workbook as a source, or write FROM 'book.xlsx'",
    r"(postgres|mysql|sqlite)\w*": "Add the database with ATTACH 'url or path' AS name",
    "delta|iceberg": "Read the table with a library for its format, and attach the DataFrame",
}
_OTHERWISE = "Run this part in DuckDB itself, and attach its result as a file or a DataFrame"


def with_our_advice(message: str) -> str:
    if (found := _INSTALL.search(message)) is None:
        return message
    fitting = (advice for names, advice in _ADVICE.items() if re.fullmatch(names, found[1]))
    return f"{message[: found.start()]}\nThalweg loads no extensions. {next(fitting, _OTHERWISE)}"
