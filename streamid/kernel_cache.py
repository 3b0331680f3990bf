"""Numba refuses to import a cached kernel unless it has somewhere to write."""

import os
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


def _can_hold_files(folder: Path) -> bool:
    nearest = next(path for path in (folder, *folder.absolute().parents) if os.access(path, os.F_OK))
    return nearest.is_dir() and os.access(nearest, os.W_OK)
