"""The quality flags that gateways send beside a value."""

import re
from collections.abc import Sequence

_STATUS_IN_TEXT = re.compile(r"\(0x([0-9a-f]{1,8})\)")  # Telegraf's OPC UA input: "... StatusGood (0x0)"
_GOOD_WORDS = ("good", "ok", "true")
_BAD_WORDS = ("bad", "uncertain", "false", "stale", "invalid", "error", "fault")


def is_good(flag: object, good: Sequence[object] | None = None) -> bool:
    """For a key that is known to be a quality. Numbers are those of OPC DA, where 0 is bad."""
    if good is not None:
        return flag in good or str(flag).lower() in (str(word).lower() for word in good)
    if isinstance(flag, str):
        word = flag.strip().lower()
        if status := _STATUS_IN_TEXT.search(word):
            return is_good_status(int(status[1], 16))
        return is_good(int(word)) if word.isdecimal() and len(word) < 4 else word.startswith(_GOOD_WORDS)
    return flag == 1 or (isinstance(flag, int | float) and 192 <= flag < 256)


def is_good_status(status: object) -> bool:
    """For an OPC UA StatusCode, whose top two bits are 0 when good. An empty one is good."""
    if isinstance(status, dict):
        status = next((status[key] for key in ("Code", "code", "value", "Symbol") if key in status), 0)
    if isinstance(status, str):
        return is_good_status(int(status)) if status.isdecimal() and len(status) < 11 else is_good(status)
    return status is None or (isinstance(status, int | float) and not isinstance(status, bool) and 0 <= status < 2**30)


def says_bad(flag: object) -> bool:
    """For a field that is only called quality, and might as well be the product's."""
    if not isinstance(flag, str):
        return flag is False
    return flag.lower().startswith(_BAD_WORDS) or ("(0x" in flag and not is_good(flag))
