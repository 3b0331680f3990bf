"""JSON as devices write it: with bare `nan`, a closing NUL, or a unit in a legacy encoding."""

import re
from typing import Any

import msgspec

from streamid.formats.errors import Malformed, too_deep

_strict = msgspec.json.Decoder().decode
_overflowing = msgspec.json.Decoder(float_hook=float).decode  # reads 1e999 as infinity
_STRING_OR_NOT_A_NUMBER = re.compile(r'("(?:[^"\\]|\\.)*+"?)|[-+]?(?:nan|inf(?:inity)?)', re.IGNORECASE | re.DOTALL)


def parse_json(payload: bytes) -> Any:
    """The document, with null for what is not a number. A payload that is one word or phrase comes back as text."""
    try:
        try:
            return _strict(payload)
        except ValueError:
            return _parse_loosely(payload.decode("utf-8-sig", errors="replace").strip("\0 \t\r\n"))
    except RecursionError:
        raise too_deep() from None


def _parse_loosely(text: str) -> Any:
    if text.startswith(("{", "[", '"')):
        try:
            return _overflowing(_STRING_OR_NOT_A_NUMBER.sub(lambda found: found[1] or "null", text))
        except ValueError as error:
            raise Malformed("syntax", str(error)) from None
    if "\ufffd" in text:
        raise Malformed("encoding", "the payload is not UTF-8 text")
    if not text.isprintable():
        raise Malformed("syntax", "the payload is neither JSON nor a single value")
    return text
