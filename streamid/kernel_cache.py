"""Numba refuses to import a cached kernel unless it has somewhere to write."""

import os
from pathlib import Path


def ensure_writable_cache() -> None:
    """On a read-only install with no writable home, kernels are compiled into a private temporary folder."""
    if "NUMBA_CACHE_DIR" in os.environ or os.access(Path(__file__).parent, os.W_OK):
        return
    cache = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")).absolute()  # noqa: PTH111
    if not os.access(next(folder for folder in (cache, *cache.parents) if os.access(folder, os.F_OK)), os.W_OK):
        import atexit
        import shutil
        import tempfile

        os.environ["NUMBA_CACHE_DIR"] = folder = tempfile.mkdtemp(prefix="streamid-")
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
