"""How long the commands take to answer, on a small and on a large config. The best of five runs."""

import tempfile
import time
from pathlib import Path

from benchmarks.plants import model_table
from tests.rig import cli


def seconds(*arguments: object) -> float:
    times = []
    for _ in range(5):
        started = time.perf_counter()
        cli(*arguments).check_returncode()
        times.append(time.perf_counter() - started)
    return min(times)


def main() -> None:
    print(f"--help: {seconds('--help'):.2f} s")
    with tempfile.TemporaryDirectory() as folder:
        for models in (1, 200):
            tables = (model_table(f"m{m}", [f"m{m}.t{t}" for t in range(20)], "1s", "1m") for m in range(models))
            (config := Path(folder, "plant.toml")).write_text("".join(tables))
            print(f"check, {models} models: {seconds('check', config):.2f} s")


if __name__ == "__main__":
    main()
