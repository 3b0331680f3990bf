"""Samples sorted into cells, so that a forecast visits only those near its query."""

import numpy as np

from streamid.models.contract import Floats
from streamid.models.tmodel import kernels

STRIP = 256  # samples; shorter strips cost more to start than they save


def arrange(table: Floats, trust: Floats, reach: Floats) -> tuple[Floats, Floats, kernels.Ints]:
    """The table of the trusted samples in the order of their cells, the grid, and where each cell starts."""
    trusted = np.flatnonzero(trust)
    table = table.take(trusted, axis=1)
    table[-1] = trust[trusted]
    grid, cells = _grid(table[:-2], reach), np.zeros(len(trusted), np.int64)
    kernels.place(table, grid, cells)
    starts = np.bincount(cells + 1, minlength=int(grid[:, 3].prod()) + 1).cumsum()
    order = cells.astype(np.min_scalar_type(len(starts))).argsort(kind="stable")  # a radix sort, for short integers
    return table.take(order, axis=1), grid, starts


def _grid(points: Floats, reach: Floats) -> Floats:
    """Over the inputs that set samples apart best. Side 0 is fine; the others cut the samples into strips along it."""
    lows = points.min(axis=1)
    widths = points.max(axis=1) - lows
    spans = (widths * reach).tolist()
    sides = sorted((k for k, span in enumerate(spans) if span > 2), key=lambda k: -spans[k])[:3]
    strips = (points.shape[1] / STRIP) ** (0.5 if len(sides) == 3 else 1)
    grid = np.array([[0.0, 0.0, 0.0, 1.0, 0.0]] * 3)
    for side, k in enumerate(sides):
        cells = max(1, int(min(3 * spans[k], strips) if side else min(8 * spans[k], STRIP)))
        grid[side] = k, lows[k], cells / widths[k], cells, 1 / reach[k]
    return grid
