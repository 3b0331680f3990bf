"""The accumulator: weighted sums of products of the terms and outputs. No sample is kept (§6c)."""

import numpy as np

from streamid.errors import InputError
from streamid.models.contract import Floats
from streamid.models.projection import kernels
from streamid.models.projection.basis import count_terms, shared_basis

BLOCK = 1024  # samples whose terms fit the processor's cache
CANCELLED = 1e-13  # what is left of a sum after a subtraction this deep is rounding


class Moments:
    """`sums[0]` is Σ w·zzᵀ, where z holds a sample's terms and then its outputs.

    Once weights differ from 1, `sums[1]` is Σ w²·zzᵀ, which standard errors need. The moments are taken about a centre
    that follows the data, so no box has to be known beforehand and inputs far from zero lose nothing.
    """

    def __init__(self, inputs: int, outputs: int, degree: int, forgetting: float = 1.0) -> None:
        if not 0 < forgetting <= 1:
            raise InputError(f"forgetting must be above 0 and at most 1, not {forgetting}")
        self.basis = shared_basis(inputs, degree)
        self.inputs, self.outputs, self.forgetting = inputs, outputs, float(forgetting)
        self.links = self.basis.links
        width = self.basis.size + outputs
        self.sums = np.zeros((1 if forgetting == 1 else 2, width, width))
        self.frame = np.repeat([[0.0], [np.inf], [-np.inf]], inputs + outputs, axis=1)
        self.count = 0
        self.names = [f"column {k}" for k in range(inputs + outputs)]  # for messages
        self._no_penalty = np.zeros(self.basis.size)

    @property
    def centre(self) -> Floats:
        """Of the inputs, then of the outputs."""
        return self.frame[0]

    @property
    def box(self) -> Floats:
        """The lowest and highest inputs ever added."""
        return self.frame[1:, : self.inputs]

    @property
    def effective_count(self) -> float:
        """(Σw)² / Σw²: how many equally weighted samples would be as informative."""
        return float(self.sums[0, 0, 0] ** 2 / self.sums[-1, 0, 0]) if self.count else 0.0

    def add_one(self, x: Floats, y: Floats, weight: float = 1.0) -> None:
        """`add` for one sample, of shapes (1, inputs) and (outputs,) or (1, outputs)."""
        if self.count and (weight == 1.0 or len(self.sums) == 2):
            outcome = kernels.add_one(
                x, y if y.ndim == 1 else y[0], weight, self.forgetting, self.links, self.frame, self.sums
            )
            if outcome != kernels.REFUSED:
                self.count += 1
                if outcome == kernels.OFF_CENTRE:
                    self._recentre(x, y)
                return
        self.add(x, y.reshape(1, -1), None if weight == 1.0 else np.array([weight]))

    def add(self, x: Floats, y: Floats, weights: Floats | None = None) -> None:
        """Adds samples, oldest first: (rows, inputs), (rows, outputs) and positive weights."""
        ends = self.checked_extent(x, y)
        np.minimum(self.frame[1], ends[0], out=self.frame[1])
        np.maximum(self.frame[2], ends[1], out=self.frame[2])
        if not self.count:
            first = np.concatenate((x[:31], y[:31]), axis=1)
            self.frame[0] = np.sort(first, axis=0)[len(first) // 2]
        for start in range(0, len(x), BLOCK):
            block = slice(start, start + BLOCK)
            rows, block_weights = len(x[block]), None if weights is None else weights[block]
            if self.forgetting < 1:
                faded = self.forgetting ** np.arange(rows - 1.0, -1, -1)
                block_weights = faded if block_weights is None else faded * block_weights
                self.sums[0] *= self.forgetting**rows
                self.sums[1] *= self.forgetting ** (2 * rows)
            products = self._products(x[block], y[block], block_weights)
            self.sums += products
            self.count += rows
            if kernels.off_centre(self.sums, self.frame, self.inputs, self.basis.size):
                self._recentre(x[block][-1], y[block][-1])

    def remove(self, x: Floats, y: Floats, weights: Floats | None = None, age: int = 0) -> None:
        """Takes back consecutive samples, after which `age` others were added."""
        self.checked_extent(x, y)
        if len(x) > self.count:
            raise InputError(f"cannot remove {len(x)} samples from a model of {self.count}")
        if self.forgetting < 1:
            weights = self.forgetting ** (age + np.arange(len(x) - 1.0, -1, -1)) * (1.0 if weights is None else weights)
        products = self._products(x, y, weights)
        self._replace_sums(self.sums - products)
        self.count -= len(x)
        if not self.count:
            self.sums[:] = 0.0

    def solve(self, degree: int | None = None, penalty: Floats | None = None) -> Floats:
        """The fixed point of the refinement, which is least squares, laid out as by `kernels.solve`."""
        terms = self.basis.size if degree is None else count_terms(self.inputs, degree)
        solution = np.empty((self.outputs + 1, terms))
        rank = kernels.solve(self.sums, self._no_penalty if penalty is None else penalty, solution)
        if self.count <= rank < terms and penalty is None:
            # Too few samples: a curve through all of them would swing wildly, so hold back the higher terms most.
            penalty = self.term_variances() * self.basis.degrees**4 * self.sums[0, 0, 0] / max(self.count, 1)
            kernels.solve(self.sums, penalty, solution)
        return solution

    def term_variances(self) -> Floats:
        terms, total = self.basis.size, self.sums[0, 0, 0]
        return np.maximum(self.sums[0].diagonal()[:terms] / total - (self.sums[0, 0, :terms] / total) ** 2, 0.0)

    def means(self) -> Floats:
        """Of the inputs and then the outputs, less the centre."""
        first = self.sums[0, 0]
        return np.concatenate((first[1 : 1 + self.inputs], first[self.basis.size :])) / first[0]

    def checked_extent(self, x: Floats, y: Floats) -> Floats:
        ends = np.concatenate((kernels.extent(x), kernels.extent(y)), axis=1)
        largest = kernels.LARGEST_TERM ** (1 / self.basis.degree) / 2
        if not np.abs(ends).max() < largest:
            column = self.names[np.abs(ends).max(axis=0).argmax()]
            raise InputError(f"{column} holds NaN, infinity or a number beyond ±{largest:.0e}")
        return ends

    def _products(self, x: Floats, y: Floats, weights: Floats | None) -> Floats:
        z = kernels.monomials(x, y, self.centre, self.links)
        if weights is None:
            return z @ z.T
        if len(self.sums) == 1:
            self.sums = np.repeat(self.sums, 2, axis=0)
        root = np.sqrt(weights)
        z *= root
        once = z @ z.T
        z *= root
        return np.array([once, z @ z.T])

    def _recentre(self, newest_x: Floats, newest_y: Floats) -> None:
        """Moves the moments to the present means, exactly, by the binomial theorem.

        The newest value serves where it is near the mean. An input that has stuck then adds exact zeros, and rounding
        cannot bury what forgetting has left of its past.
        """
        means, newest, terms = self.means(), np.append(newest_x, newest_y), self.basis.size
        squares = np.delete(self.sums[0].diagonal(), np.r_[0, 1 + self.inputs : terms]) / self.sums[0, 0, 0]
        near = (newest - self.centre - means) ** 2 <= np.maximum(squares - means**2, CANCELLED * squares) / 4
        centre = np.where(near, newest, self.centre + means)
        step = self.centre - centre
        move = np.eye(terms + self.outputs)
        move[:terms, :terms] = self.basis.shift(step[: self.inputs])
        move[terms:, 0] = step[self.inputs :]
        self._replace_sums(move @ self.sums @ move.T)
        self.frame[0] = centre

    def _replace_sums(self, sums: Floats) -> None:
        cancelled = sums[0].diagonal() < CANCELLED * self.sums[0].diagonal()
        sums[:, cancelled] = sums[:, :, cancelled] = 0.0
        self.sums = sums
