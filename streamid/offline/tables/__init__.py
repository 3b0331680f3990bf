"""Historian exports and lab spreadsheets, read as people save them.

`files` turns a file into tables of cells, under the header that `header` finds. `cells` and `stamps` read a column's
numbers and times, and `timed` tells wide from long. `history`, `labs` and `numbers` build what the commands use.
"""

from streamid.offline.tables.history import History, read_history
from streamid.offline.tables.numbers import Numbers, read_numbers
from streamid.offline.tables.table import TableOptions

__all__ = ["History", "Numbers", "TableOptions", "read_history", "read_numbers"]
