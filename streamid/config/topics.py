"""Topic patterns such as `plant/+/{tag}`, and the subscriptions that serve a set of them."""

import re
from collections.abc import Iterable
from itertools import zip_longest

from streamid.errors import InputError

PLACEHOLDER = re.compile(r"\{([^{}]+)\}")
SPARKPLUG = "spBv1.0"


class Pattern:
    """An MQTT filter whose wildcards may have names. `{tag}` at the end takes all remaining levels."""

    def __init__(self, text: str) -> None:
        levels = text.split("/")
        if not text or "\0" in text or levels[0] == "$share":
            raise InputError(f"{text!r} is not a topic to read: it is empty, or shared with other subscribers")
        self.names: list[str] = []
        filters = []
        expression = ""
        for index, level in enumerate(levels):
            slash = "/" if index else ""
            last = index == len(levels) - 1
            if named := PLACEHOLDER.fullmatch(level):
                rest = last and named[1] == "tag"
                self.names.append(named[1])
                filters.append("#" if rest else "+")
                expression += slash + ("(.+)" if rest else "([^/]*)")
            elif level == "+" or (level == "#" and last):
                filters.append(level)
                expression += f"{slash}[^/]*" if level == "+" else f"(?:{slash}.*)?"
            elif set(level) & set("+#{}"):
                raise InputError(f"{text!r}: +, # and {{name}} each take a whole level, and # only the last")
            else:
                filters.append(level)
                expression += slash + re.escape(level)
        if len(set(self.names)) < len(self.names) or "field" in self.names:
            raise InputError(f"{text!r}: a name can stand only once, and {{field}} is taken by the payload")
        self.filter = "/".join(filters)
        self._expression = re.compile(expression, re.DOTALL)

    def match(self, topic: str) -> dict[str, str] | None:
        """What the topic has in place of each name."""
        found = self._expression.fullmatch(topic)
        return None if found is None else dict(zip(self.names, found.groups(), strict=True))


def fill(template: str, values: dict[str, str]) -> str:
    return PLACEHOLDER.sub(lambda name: values[name[1]], template)


def disjoint(filters: Iterable[str]) -> list[str]:
    """Filters that cover the given ones and share no topic, since a broker may deliver once per matching filter."""
    kept: list[list[str]] = []
    for text in filters:
        levels = text.split("/")
        while other := next((other for other in kept if _overlap(levels, other)), None):
            kept.remove(other)
            levels = _cover(levels, other)
        kept.append(levels)
    return ["/".join(levels) for levels in kept]


def _overlap(first: list[str], second: list[str]) -> bool:
    if first[0].startswith("$") != second[0].startswith("$"):
        return False  # no wildcard matches a leading $
    for one, other in zip_longest(first, second):
        if "#" in (one, other):
            return True
        if None in (one, other) or (one != other and "+" not in (one, other)):
            return False
    return True


def _cover(first: list[str], second: list[str]) -> list[str]:
    levels: list[str] = []
    for one, other in zip_longest(first, second):
        if "#" in (one, other):
            return [*levels, "#"]
        levels.append(one if one == other else "+")
    return levels
