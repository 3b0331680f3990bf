"""Who may enter lab results: a file of lines `NAME:HASH`. It is read at each use, and so needs no reload."""

import os
import re
import unicodedata
from contextlib import suppress
from pathlib import Path

from argon2 import PasswordHasher
from argon2.exceptions import InvalidHashError, VerificationError

from streamid.errors import InputError, RunError

SHORTEST_PASSWORD = 8
LONGEST_PASSWORD = 1000
_NAME = re.compile(r"\w[\w .@'-]{0,63}")
# Argon2id at OWASP's recommended cost. The library's default would take 64 MB and four cores from the forecasts.
_HASHER = PasswordHasher(time_cost=2, memory_cost=19 * 1024, parallelism=1)


class Users:
    """The users in one file."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def hashes(self) -> dict[str, str]:
        """By name. With no file there are no users."""
        try:
            lines = self.path.read_text(encoding="utf-8-sig").splitlines()
        except FileNotFoundError:
            return {}
        except (OSError, UnicodeDecodeError) as error:
            raise RunError(f"the users file cannot be read: {getattr(error, 'strerror', 'it is not UTF-8')}") from None
        pairs = (line.partition(":") for line in lines if ":" in line and not line.startswith("#"))
        return {folded(name): hashed.strip() for name, _, hashed in pairs}

    def check(self, name: str, password: str) -> str | None:
        """The user's hash, if this is the password. An unknown name takes as long, so that names cannot be probed."""
        hashed = self.hashes().get(folded(name))
        if hashed is None:
            _HASHER.hash(password)
            return None
        try:
            _HASHER.verify(hashed, _composed(password))
        except (VerificationError, InvalidHashError):
            return None
        return hashed

    def put(self, name: str, password: str) -> None:
        if not _NAME.fullmatch(folded(name)):
            raise InputError("a user's name has up to 64 letters, digits, spaces and the signs . @ ' - _")
        if not SHORTEST_PASSWORD <= len(password) <= LONGEST_PASSWORD:
            raise InputError(f"a password has from {SHORTEST_PASSWORD} to {LONGEST_PASSWORD:,} characters")
        self._write(self.hashes() | {folded(name): _HASHER.hash(_composed(password))})

    def remove(self, name: str) -> None:
        hashes = self.hashes()
        if hashes.pop(folded(name), None) is None:
            raise InputError(f"{self.path} has no user {name!r}")
        self._write(hashes)

    def _write(self, hashes: dict[str, str]) -> None:
        """In one step, and for the folder's owner alone: the daemon's account, even if root runs the command."""
        draft = self.path.with_name(f"{self.path.name}.new")
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            draft.unlink(missing_ok=True)
            with open(draft, "x", encoding="utf-8", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
                file.writelines(f"{name}:{hashed}\n" for name, hashed in hashes.items())
                owner = (self.path if self.path.exists() else self.path.parent).stat()
                with suppress(PermissionError, AttributeError):  # only root may, and Windows has no such call
                    os.fchown(file.fileno(), owner.st_uid, owner.st_gid)
            draft.replace(self.path)
        except OSError as error:
            raise RunError(f"cannot write {self.path}: {error.strerror}") from None


def folded(name: str) -> str:
    """A phone's keyboard adds a capital and a space of its own accord."""
    return _composed(name).strip().lower()


def _composed(text: str) -> str:
    return unicodedata.normalize("NFC", text)
