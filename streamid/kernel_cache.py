"""Numba's cache of compiled kernels must be writable, and must not outlive an upgrade."""

import os
import time
from contextlib import suppress
from pathlib import Path


def ensure_writable_cache() -> None:
    """On a read-only install with no writable home, kernels are compiled into a private temporary folder."""
    home_cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111 (Path's raises)
    if "NUMBA_CACHE_DIR" in os.environ or any(
        map(_can_hold_files, (Path(__file__).parent / "__pycache__", Path(home_cache)))
    ):
        return
    import atexit
    import shutil
    import tempfile

    os.environ["NUMBA_CACHE_DIR"] = folder = tempfile.mkdtemp(prefix="streamid-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)


def forget_stale_kernels(package: Path = Path(__file__).parent) -> None:
    """pip leaves the old version's cache in place, and Numba fails on an index that names a class which is gone."""
    for index in package.rglob("*.nbi"):
        module, _, _ = index.name.partition(".")
        with suppress(OSError):  # read-only, or another process was first
            if index.stat().st_mtime < (index.parent.parent / f"{module}.py").stat().st_mtime <= time.time():
                index.unlink()


def _can_hold_files(folder: Path) -> bool:
    nearest = next(path for path in (folder, *folder.absolute().parents) if os.access(path, os.F_OK))
    return nearest.is_dir() and os.access(nearest, os.W_OK)
