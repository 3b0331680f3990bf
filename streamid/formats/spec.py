"""The `[[source]]` and `[publish]` tables of the config."""

from streamid.engine.section import Section


class Source(Section):
    topic: str
    format: str = "json"


class Publish(Section):
    pass
