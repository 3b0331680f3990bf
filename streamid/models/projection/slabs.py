"""Slab estimates of a linear model (§1), their refinement (§2) and their variances (§3)."""

from dataclasses import replace

import numpy as np

from streamid.errors import InputError
from streamid.models.contract import Floats
from streamid.models.projection.basis import MAX_TERMS
from streamid.models.projection.estimates import linear_estimate, refine, short_of
from streamid.models.projection.moments import Moments
from streamid.models.projection.polynomial import Polynomial


class Slabs:
    """Counts and sums over the lowest and highest slab of each axis of a fixed box.

    They are the moments of the inputs together with the slabs' indicators, so adding, removing, weighting and
    forgetting work as they do for polynomials. A sample beyond the box counts in the slab on that side.
    """

    def __init__(self, box: Floats, t: float, outputs: int, forgetting: float = 1.0) -> None:
        if not 1 <= t < np.inf:
            raise InputError(f"slabs need t ≥ 1, not {t}")
        if 3 * box.shape[1] >= MAX_TERMS:
            raise InputError(f"slabs take at most {(MAX_TERMS - 1) // 3} inputs, not {box.shape[1]}")
        width = (box[1] - box[0]) / (t + 1)  # δ
        self.edges, self.distance = (box[0] + width, box[1] - width), t * width  # τ
        self.moments = Moments(3 * box.shape[1], outputs, 1, forgetting)

    def marked(self, x: Floats) -> Floats:
        """The inputs, then whether each is in its lower slab, then whether in its upper."""
        return np.hstack((x, x < self.edges[0], x >= self.edges[1]))

    def estimate(self, linear: Moments, output: int, steps: int | None) -> Polynomial:
        """b⁰ refined `steps` times, or for None the fixed point A·b = b⁰. `linear` holds the same samples."""
        n, own = linear.inputs, self.moments
        # An input that is constant, or a combination of earlier ones, has no slope of its own.
        kept = linear.solve(1)[-1] > 0
        axes = np.flatnonzero(kept[1:])
        indicators = np.eye(own.sums.shape[1])[1 + n : 1 + 3 * n]
        indicators[:, 0] = own.centre[n : 3 * n]
        lower, upper = indicators[axes], indicators[n + axes]
        counts = np.array([lower @ own.sums[0, 0], upper @ own.sums[0, 0]])
        if (empty := counts <= 1e-9 * own.sums[0, 0, 0]).any():
            side, axis = np.argwhere(empty)[0]
            raise InputError(f"{linear.names[axes[axis]]} has no sample in its {('lower', 'upper')[side]} slab")
        contrast = (upper / counts[1, :, None] - lower / counts[0, :, None]) / self.distance[axes, None]
        differences = contrast @ own.sums[0]  # (1.6), for every column at once
        start, coupling = differences[:, own.basis.size + output], differences[:, 1 + axes]
        # Two inputs whose slabs hold the same samples make A singular. They then share a slope, which has no error.
        scale = self.distance[axes, None] / self.distance[axes]
        inverse = np.linalg.pinv(coupling * scale, rtol=1e-10) / scale
        singular = np.trace(inverse @ coupling) < len(axes) - 0.5
        means = linear.means()

        def with_intercept(slopes: Floats) -> Floats:
            coefficients = np.zeros(1 + n)
            coefficients[0], coefficients[1 + axes] = means[n + output] - means[axes] @ slopes, slopes
            return coefficients

        influence = np.zeros((1 + n, own.sums.shape[1]))
        influence[1 + axes] = inverse @ contrast
        influence[0] = -means[:n] @ influence[1:]
        influence[0, 0] += 1 / own.sums[0, 0, 0]
        coefficients = with_intercept(inverse @ start)
        limit = replace(
            linear_estimate(linear, output, 1, coefficients, influence * (not singular), own.sums[-1]), kept=kept
        )
        return (
            limit if steps is None else short_of(limit, linear, output, with_intercept(refine(start, coupling, steps)))
        )
