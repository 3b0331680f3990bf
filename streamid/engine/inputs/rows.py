"""Apart from the kernels that fill them, so that reading the database does not load Numba."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamid.engine.records import Times
from streamid.models.contract import Flags, Floats


class Rows(NamedTuple):
    """Every tag as it stood at some ticks: arrays of shape (ticks, tags)."""

    value: Floats  # its newest reading
    stamp: Times
    fault: NDArray[np.uint8]
    mean: Floats  # since the tick before
    is_noisy: Flags  # the mean says more about its present value than the newest reading does

    @property
    def present(self) -> Floats:
        return np.where(self.is_noisy, self.mean, self.value)

    def part(self, rows: slice) -> "Rows":
        return Rows(self.value[rows], self.stamp[rows], self.fault[rows], self.mean[rows], self.is_noisy[rows])
