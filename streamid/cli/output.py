"""Standard output, when it carries a file rather than a message."""

import csv
import io
import sys
from collections.abc import Iterable
from typing import TextIO

from streamid.formats.spreadsheet import as_text


def file_output() -> TextIO:
    """For TOML, CSV and JSON: UTF-8 with the line ends as written, whatever the console's encoding."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", newline="")
    return sys.stdout


def print_csv(rows: Iterable[Iterable[object]]) -> None:
    writer = csv.writer(file_output())
    writer.writerows([as_text(cell) if isinstance(cell, str) else cell for cell in row] for row in rows)
