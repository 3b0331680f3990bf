"""Readings from InfluxDB line protocol: `mill,id=1 sep=900,n=3i 1798876800000000000`."""

import re
from collections.abc import Iterator

from streamid.formats.errors import MOST_TAGS, Malformed, too_many_tags
from streamid.formats.quality import is_good, says_bad
from streamid.formats.sink import Sink, Topic

_KEY = r"(?:[^\\ ,=]|\\.)++"
_VALUE = r'"(?:[^"\\]|\\.)*+"|[^ ,"]++'
_LINE = re.compile(rf"((?:[^\\ ]|\\.)++) ++({_KEY}=(?:{_VALUE})(?:,{_KEY}=(?:{_VALUE}))*+)(?: ++(-?[0-9]{{1,19}}))?")
_FIELD = re.compile(rf"({_KEY})=({_VALUE})")
_SERIES_PART = re.compile(r"(?:[^\\,]|\\.)++")
_TAG = re.compile(rf"({_KEY})=(.*)")
_ESCAPE_IN_NAME = re.compile(r"\\([ ,=])")
_ESCAPE_IN_TEXT = re.compile(r'\\(["\\])')
_TAGS_PER_VALUE = 10  # a point's tags count towards the limit on values, but for less
_BOOLEANS = {"t": True, "true": True, "f": False, "false": False}


class InfluxReader:
    def __init__(self, sink: Sink) -> None:
        self.sink = sink
        self._source = sink.source

    def read(self, topic: Topic, payload: bytes) -> None:
        values = 0
        for number, line in _lines(payload):
            parts = _LINE.fullmatch(line)
            fields = _FIELD.findall(parts[2]) if parts else []
            values += len(fields) + parts[1].count(",") // _TAGS_PER_VALUE if parts else 1
            if values > MOST_TAGS:
                raise too_many_tags()
            if parts is None:
                self.sink.problem = Malformed("syntax", f"line {number} is not Influx line protocol")
            else:
                escaped = "\\" in line
                named = {_unescape(key): text for key, text in fields} if escaped else dict(fields)
                self._point(topic, parts[1], named, None if parts[3] is None else int(parts[3]))

    def _point(self, topic: Topic, series: str, fields: dict[str, str], stamp: int | None) -> None:
        sink, source = self.sink, self._source
        labels = series_labels(series) if source.tag or source.quality_at else {}
        lookup = sink.lookup(labels | topic.names)
        if source.quality_at is None:
            flag = fields.get("Quality", fields.get("quality"))
            good = flag is None or not says_bad(_value(flag))
        else:
            flag = fields.get(source.quality_at)
            verdict = labels.get(source.quality_at) if flag is None else _value(flag)
            good = verdict is None or is_good(verdict, source.good)
        origin = topic.text, series
        for field, text in fields.items():
            if (position := lookup(field)) is not None:
                sink.put(position, stamp, _value(text) if good else None, origin)


def _lines(payload: bytes) -> Iterator[tuple[int, str]]:
    for number, line in enumerate(payload.decode(errors="replace").split("\n"), 1):
        line = line.strip("\ufeff\0 \t\r")
        if line and line[0] != "#":
            yield number, line


def series_in(payload: bytes) -> list[str]:
    """The measurement and tags of each line that is line protocol."""
    return [parts[1] for _, line in _lines(payload) if (parts := _LINE.fullmatch(line))]


def series_labels(series: str) -> dict[str, str]:
    """The measurement and the tags in `mill,id=1`."""
    measurement, *tags = _SERIES_PART.findall(series) or [""]
    pairs = filter(None, map(_TAG.fullmatch, tags))
    return {_unescape(pair[1]): _unescape(pair[2]) for pair in pairs} | {"measurement": _unescape(measurement)}


def _unescape(name: str) -> str:
    return _ESCAPE_IN_NAME.sub(r"\1", name)


def _value(text: str) -> object:
    try:
        return float(text[:-1] if text[-1] in "iu" else text)
    except ValueError:
        return _ESCAPE_IN_TEXT.sub(r"\1", text[1:-1]) if text[0] == '"' else _BOOLEANS.get(text.lower())
