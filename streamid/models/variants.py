"""The joint model comes in three variants that err in different ways, so that their blend beats each."""

from dataclasses import dataclass

import numpy as np
from numba import njit

from streamid.models.contract import Floats
from streamid.models.lags import gamma_filters, tips, triangles

FADE = 0.4  # a band's prior weight falls with this power of its lag
BESIDE_RESPONSE = -0.9  # the log prior weight of the first band, relative to a learned response


@dataclass(frozen=True)
class Variant:
    name: str
    ratio: float  # from one band's lag to the next one's
    overlapping: bool  # its bands are wide and smooth
    responses: bool  # each input also acts through the response that was learned for it
    curved: bool  # it has the kernel
    quadratic: float  # how readily it takes up squares and products, which extrapolate badly
    knee: float  # in deviations: a reading further out counts by its square root
    by_column: float  # how far the weights may stray from their prior, as deviations of the logs
    by_cell: float

    def basis(self, responses: Floats) -> Floats:
        """(columns, features of each, lags), or (1, ...) when all columns share it."""
        columns, lags = responses.shape
        bands = (gamma_filters if self.overlapping else triangles)(lags, self.ratio)[None]
        return np.concatenate([bands.repeat(columns, axis=0), responses[:, None]], axis=1) if self.responses else bands

    def layout(self, lags: int) -> tuple[Floats, Floats]:
        """For each of a column's features: its place, with near ones weighted alike, and its log prior weight."""
        places = np.log1p(tips(lags, self.ratio))
        if self.responses:
            return np.append(places, -99), np.append(BESIDE_RESPONSE - FADE * places, 0)
        return places, -FADE * places


VARIANTS = (
    Variant(
        "linear",
        1.5,
        overlapping=False,
        responses=False,
        curved=False,
        quadratic=0,
        knee=8.0,
        by_column=1.0,
        by_cell=0.7,
    ),
    Variant(
        "responses",
        2.5,
        overlapping=False,
        responses=True,
        curved=True,
        quadratic=1,
        knee=3.0,
        by_column=0.7,
        by_cell=0.5,
    ),
    Variant(
        "bands",
        2.0,
        overlapping=True,
        responses=False,
        curved=True,
        quadratic=0.1,
        knee=2.0,
        by_column=0.7,
        by_cell=0.5,
    ),
)


def bend(z: Floats, knee: float) -> Floats:
    """The readings as a variant with this knee sees them."""
    return project(z.reshape(len(z), -1, 1), np.ones((1, 1, 1)), knee).reshape(z.shape)


@njit(cache=True, nogil=True, fastmath={"reassoc", "contract"}, error_model="numpy")
def project(z: Floats, basis: Floats, knee: float) -> Floats:
    """From (windows, columns, lags) to (windows, features)."""
    each, lags = basis.shape[1], z.shape[2]
    features, bent = np.empty((len(z), z.shape[1] * each)), np.empty(lags)
    for i in range(len(z)):
        for c in range(z.shape[1]):
            for lag in range(lags):
                x = z[i, c, lag]
                bent[lag] = x if abs(x) <= knee else np.copysign(2 * np.sqrt(knee * abs(x)) - knee, x)
            own = c if len(basis) > 1 else 0
            for b in range(each):
                total = 0.0
                for lag in range(lags):
                    total += basis[own, b, lag] * bent[lag]
                features[i, c * each + b] = total
    return features
