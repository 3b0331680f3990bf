"""A config's settings as they would be typed, each under its full key, so that two configs can be compared."""

from collections.abc import Iterator
from typing import Any

import tomlkit
from pydantic import BaseModel
from pydantic.fields import FieldInfo

from streamid.config.daemon import Config
from streamid.config.plant import Moment, PlantSpec
from streamid.config.section import Duration, Shift
from streamid.values.times import DAY, HOUR, MINUTE, SECOND, iso

Settings = dict[str, str]  # TOML values by dotted TOML key. One at its default is left out
SHARED = (
    "timezone",
    "clock",
    "keep",
    "keep_record",
    "source",
    "publish",
)  # these bear on forecasts, and hold no secret
_UNITS = {"d": DAY, "h": HOUR, "m": MINUTE, "s": SECOND}


def shared_settings(config: Config) -> Settings:
    return _flat(_typed(config, SHARED))


def model_settings(config: PlantSpec, name: str) -> Settings:
    """Its own table, and the formulas of `[calc]` that it reads."""
    spec = config.model[name]
    calc = {key: config.calc[key] for key in spec.names_read(config.calc) if key in config.calc}
    return _flat({"model": {name: _typed(spec)}, "calc": calc})


def differences(old: Settings, new: Settings) -> list[str]:
    return [
        f"{key} from {old.get(key, 'unset')} to {new.get(key, 'unset')}"
        for key in old | new
        if old.get(key) != new.get(key)
    ]


def _typed(section: BaseModel, keys: tuple[str, ...] | None = None) -> dict[str, Any]:
    table = {}
    for key, field in type(section).model_fields.items():
        value = getattr(section, key)
        if value is None or key not in section.model_fields_set or (keys is not None and key not in keys):
            continue
        if _holds(field, Duration) or (_holds(field, Shift) and value):
            value = duration_text(value)
        elif _holds(field, Moment):
            value = iso(value)
        if value != field.default:
            table[key] = _plain(value)
    return table


def _holds(field: FieldInfo, kind: Any) -> bool:
    return field.annotation == kind | None or kind.__metadata__[0] in field.metadata


def _plain(value: Any) -> Any:
    if isinstance(value, BaseModel):
        return _typed(value)
    if isinstance(value, dict):
        return {str(key): _plain(each) for key, each in value.items()}
    return [_plain(each) for each in value] if isinstance(value, list | tuple) else value


def duration_text(time: int) -> str:
    if not time:
        return "0s"
    unit = next((unit for unit, size in _UNITS.items() if time % size == 0), None)
    return f"{time / SECOND:f}".rstrip("0") + "s" if unit is None else f"{time // _UNITS[unit]}{unit}"


def _flat(table: dict[str, Any]) -> Settings:
    return {tomlkit.key(path).as_string(): inline(value).as_string() for path, value in leaves(table)}


def leaves(table: dict[str, Any]) -> Iterator[tuple[tuple[str, ...], Any]]:
    """Each value that is no table, with the keys that lead to it."""
    for key, value in table.items():
        if isinstance(value, dict):
            yield from (((key, *path), leaf) for path, leaf in leaves(value))
        else:
            yield (key,), value


def inline(value: Any) -> tomlkit.items.Item:
    """As TOML on one line, also if it is a list of tables."""
    holder = tomlkit.array()
    holder.append(value)
    return holder.item(0)
