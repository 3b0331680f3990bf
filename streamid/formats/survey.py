"""What a broker carries: from a sample of its messages to the sources that would read them."""

import time
from collections import Counter
from dataclasses import dataclass, field
from datetime import UTC, tzinfo
from itertools import takewhile
from typing import Any

from streamid.config.messages import Source
from streamid.config.topics import SPARKPLUG
from streamid.engine.records import ReadingBuffer
from streamid.formats.errors import LARGEST_PAYLOAD, Malformed
from streamid.formats.influx import series_in
from streamid.formats.json_text import parse_json
from streamid.formats.layouts import ABSENT, PLAIN_JSON, recognise
from streamid.formats.origins import POSITION_IN_ARRAY, Origin
from streamid.formats.readings import ReadingDecoder
from streamid.formats.spellings import Spellings

MOST_TOPICS = 5_000
MOST_LISTED_TAGS = 5_000
_SAMPLES_PER_TOPIC = 50
_PASSES = 3
_MOST_BYTES = 64 * 2**20
_NOT_TAGS = frozenset((*PLAIN_JSON.time.keys, "Quality", "bdSeq"))
_CONTROLS = ("Node Control/", "Device Control/")

Sample = tuple[str, bytes]


class _Positions(dict[str, int]):
    def __init__(self, tags: list[str]) -> None:
        self._tags = tags

    def get(self, tag: str, default: Any = None) -> Any:
        if tag not in self:
            field = tag.rpartition(".")[2]
            if len(self) >= MOST_LISTED_TAGS or field in _NOT_TAGS or field.startswith(_CONTROLS):
                return default
            self[tag] = len(self._tags)
            self._tags.append(tag)
        return self[tag]


class EveryTag(ReadingBuffer):
    """A buffer that takes any tag, up to a limit."""

    def __init__(self) -> None:
        super().__init__([])
        self.position = _Positions(self.tags)


@dataclass
class Finding:
    """A source, and what it would read."""

    source: Source
    values: dict[str, float | str] = field(default_factory=dict)  # the last of each tag
    problems: list[Malformed] = field(default_factory=list)
    units: dict[str, str] = field(default_factory=dict)
    clashes: list[set[Origin]] = field(default_factory=list)
    lacks_birth: bool = False
    local_stamps: bool = False


class Survey:
    """Collects a bounded sample of messages, and finds the sources for them."""

    def __init__(self, prefix: str) -> None:
        self._prefix = prefix
        self._samples: list[Sample] = []
        self._per_topic: Counter[str] = Counter()
        self._bytes = 0
        self.full = False
        self.unread: dict[str, None] = {}  # the topics that gave no reading

    def add(self, topic: str, payload: bytes) -> None:
        own = topic.startswith(f"{self._prefix}/") and not f"{topic}/".startswith(f"{self._prefix}/tags/")
        if own or not 0 < len(payload) <= LARGEST_PAYLOAD or self._per_topic[topic] >= _SAMPLES_PER_TOPIC:
            return
        if self._bytes > _MOST_BYTES or (topic not in self._per_topic and len(self._per_topic) >= MOST_TOPICS):
            self.full = True
        elif not (set(topic) & set("{}") or topic.startswith("$")):  # no source could name it
            self._per_topic[topic] += 1
            self._bytes += len(payload)
            self._samples.append((topic, payload))

    def findings(self) -> list[Finding]:
        groups: dict[tuple[str, str], list[Sample]] = {}
        for topic, payload in self._samples:
            if (group := _group_of(topic, payload)) is not None:
                groups.setdefault(group, []).append((topic, payload))
            elif not topic.startswith(SPARKPLUG):
                self.unread[topic] = None
        tried = [pair for (kind, _), samples in sorted(groups.items()) for pair in _findings(kind, samples)]
        uses = Counter(tag for finding, _ in tried for tag in finding.values)
        findings = []
        for finding, samples in tried:
            if any(uses[tag] > 1 for tag in finding.values):  # another source has that name too
                source = finding.source
                place = source.topic.removesuffix("/{tag}").removesuffix("/#").strip("/")
                name = source.tag or ("{tag}" if "{tag}" in source.topic else "{field}")
                finding = _try(source.model_copy(update={"tag": f"{place}/{name}"}), samples)
            if finding.values or finding.lacks_birth or any(problem.kind == "time" for problem in finding.problems):
                findings.append(finding)
            else:
                self.unread |= dict.fromkeys(topic for topic, _ in samples)
        return findings


def _group_of(topic: str, payload: bytes) -> tuple[str, str] | None:
    """The message's format, and the part of its topic that it shares with the others of its source."""
    levels = topic.split("/")
    if levels[0] == SPARKPLUG:
        return ("sparkplug", levels[1]) if len(levels) > 3 and levels[1] != "STATE" else None
    if payload.lstrip()[:1] not in b'{["' and series_in(payload):
        return "influx", topic
    try:
        document = parse_json(payload)
    except Malformed:
        return None
    layout = recognise(document)
    if type(document) is dict:
        lone = layout is PLAIN_JSON and layout.value.pick(document) is not ABSENT
    else:
        lone = type(document) is not list
    return ("lone", levels[0]) if lone and len(levels) > 1 else (layout.format, topic)


def _findings(kind: str, samples: list[Sample]) -> list[tuple[Finding, list[Sample]]]:
    """A topic that carries the lone values of several tags or devices needs a source of its own."""
    finding = _finding(kind, samples)
    crowded = sorted({origin.topic for origins in finding.clashes for origin in origins}) if kind == "lone" else []
    if not crowded:
        return [(finding, samples)]
    own = [[sample for sample in samples if sample[0] == topic] for topic in crowded]
    rest = [sample for sample in samples if sample[0] not in crowded]
    return [(_finding("json", some), some) for some in own] + (_findings(kind, rest) if rest else [])


def _finding(kind: str, samples: list[Sample]) -> Finding:
    topic = samples[0][0]
    if kind == "lone":
        levels = zip(*(topic.split("/")[:-1] for topic, _ in samples), strict=False)
        shared = [level[0] for level in takewhile(lambda level: len(set(level)) == 1, levels)]
        return _try(Source(topic="/".join([*shared, "{tag}"])), samples)
    if kind == "sparkplug":
        topic = f"{SPARKPLUG}/{topic.split('/')[1]}/#"
    table = {"topic": topic, "format": kind}
    finding = _try(Source.model_validate(table), samples)
    if any(problem.kind == "ambiguous" for problem in finding.problems):
        names = ["node", "device"] if kind == "sparkplug" else _telling_labels(finding.clashes)
        if names:
            template = ".".join(f"{{{name}}}" for name in [*names, "field"])
            named = _try(Source.model_validate(table | {"tag": template}), samples)
            own_names = tuple(f".{name}" for name in names)
            named.values = {tag: value for tag, value in named.values.items() if not tag.endswith(own_names)}
            return named if named.values else finding
    return finding


def _telling_labels(clashes: list[set[Origin]]) -> list[str]:
    """The fewest keys that tell apart the devices that share a topic. A name is preferred to a long id."""
    series = [(tag, dict(origin.labels)) for tag, origins in enumerate(clashes) for origin in sorted(origins, key=str)]
    example = series[0][1] if series else {}
    keys = [key for key in example if key != POSITION_IN_ARRAY and not set(key) & set("{}")]
    keys = [key for key in keys if all(key in labels for _, labels in series)]

    def told_apart(keys: list[str]) -> int:
        return len({(tag, *(labels[key] for key in keys)) for tag, labels in series})

    for key in sorted(keys, key=lambda key: -len(str(example[key]))):
        if told_apart(fewer := [other for other in keys if other != key]) == told_apart(keys):
            keys = fewer
    return keys


def _try(source: Source, samples: list[Sample], zone: tzinfo | None = None) -> Finding:
    buffer = EveryTag()
    finding = Finding(source, local_stamps=zone is not None)
    spellings = Spellings()
    decoder = ReadingDecoder([source], "", zone, buffer, spellings=spellings)
    now = time.time_ns() // 1000
    # Further passes show up devices that take turns to write one tag. Sparkplug would see a gap in it.
    for topic, payload in samples * (1 if source.format == "sparkplug" else _PASSES):
        finding.problems += (problem for _, problem in decoder.decode_all([topic.encode()], [payload], now))
    if zone is None and any("`timezone`" in str(problem) for problem in finding.problems):
        return _try(source, samples, UTC)
    finding.values = {buffer.tags[position]: value for position, _, value, _ in buffer.take_rows()}
    finding.units = spellings.unstated_units()
    finding.clashes = decoder.clashes()
    finding.lacks_birth = bool(decoder.take_requests())
    return finding
