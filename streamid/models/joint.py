"""The joint model of one output: its variants, kept in step with the newest labs.

Two things act on it from outside the processes, as regressors whose coefficients are found by generalised least
squares: the inputs whose gain is bounded, and the discrepancies of the related outputs.
"""

import numpy as np
from numba import njit
from scipy.optimize import lsq_linear

from streamid.models.contract import Design, Floats
from streamid.models.coverage import Coverage
from streamid.models.fitting import warp
from streamid.models.process import Process
from streamid.models.samples import Lab, common_start, windows_of
from streamid.models.tuning import Tuned, gain_limits
from streamid.models.variants import VARIANTS, project

WINDOW, STRIDE = 384, 32  # the oldest labs leave in blocks, so that most new ones only add a row
COUPLING = 0.4  # the prior deviation of one output's answer to the others' discrepancies, all standardised
FREE_GAIN = 3.0  # the prior deviation of a standardised gain that is not to be shrunk
BEYOND = 1.5  # the most that a skew may steepen a forecast outside the results' range


class Joint:
    def __init__(self, design: Design, output: int, tuned: Tuned) -> None:
        self.design, self.spec = design, design.outputs[output]
        self.tuned, self.scales, self.columns = tuned, tuned.scales, tuned.columns
        self.limits = gain_limits(design, output, tuned.columns, tuned.scales)
        self.labs: list[Lab] = []
        self.processes: list[Process] = []
        self._views = [(variant.basis(tuned.responses), variant.knee) for variant in VARIANTS[: len(tuned.fits)]]
        self._by_lab = np.empty((0, 2 + len(self.limits)))  # its time, its value and the bounded inputs
        self._others: list[Joint] = []

    def follow(self, rows: list[Lab]) -> None:
        """Take in the labs as they now are. Only those from the first change on are worked through."""
        labs = rows[max(0, len(rows) - WINDOW) // STRIDE * STRIDE :]
        keep = min(common_start(self.labs, labs), len(labs) - 1)
        if not self.processes or len(labs) > self.processes[0].capacity:
            keep, capacity = 0, min(len(labs) * 5 // 4 + 8, WINDOW + STRIDE)
            self.processes = [Process(fit.covariance, capacity) for fit in self.tuned.fits]
        if keep and keep == len(self.labs):
            self.coverage.add(labs[keep:])
        else:
            self.coverage: Coverage = Coverage(len(self.design.inputs), self.spec.inputs, self.columns)
            self.coverage.add(labs)
        self.labs = labs
        z, doubt, gaps = self.columns.standardise(windows_of(labs[keep:]))
        times, values, noise = self.scales.of(labs[keep:])
        self._by_lab = np.vstack(
            [self._by_lab[:keep], np.column_stack([[lab.time for lab in labs[keep:]], values, *self.bounded(z)])]
        )
        for v, (process, fit) in enumerate(zip(self.processes, self.tuned.fits, strict=True)):
            extra = noise + self._doubt_variance(v, doubt) if gaps else noise
            process.extend(keep, self.points(v, z), times, warp(values, fit.skew), extra)
        fullest = self.processes[-1]  # its bias holds the least of what the inputs could explain
        self._own_dual = fullest.dual(self._explain(fullest, self._by_lab.T[2:])[1])
        ends = np.array([self._by_lab[:, 1].min(), self._by_lab[:, 1].max()])
        self._warps = np.array(
            [
                (fit.skew, process.usual_variance(), *warp(ends, fit.skew))
                for process, fit in zip(self.processes, self.tuned.fits, strict=True)
            ]
        )

    def points(self, variant: int, z: Floats) -> Floats:
        return project(z, *self._views[variant])

    def bounded(self, z: Floats) -> list[Floats]:
        """Each input with gain bounds, through its response."""
        return [(z[:, c] * self.tuned.responses[c]).sum(axis=1) for c in range(len(self.limits))]

    def _doubt_variance(self, variant: int, doubt: Floats) -> Floats:
        """What filled-in readings add to the noise."""
        sizes = self.tuned.fits[variant].covariance.sensitivities().sum(axis=0)
        return (self.points(variant, doubt) ** 2 * sizes).sum(axis=1)

    def couple(self, others: list["Joint"]) -> None:
        """Weigh the labs anew, given the discrepancies of the related outputs."""
        self._others = others
        discrepancies = [other._discrepancy(self._by_lab[:, 0]) for other in others]
        regressors = np.vstack([self._by_lab.T[2:], *discrepancies])
        explained = [self._explain(process, regressors) for process in self.processes]
        self.coefficients = np.array([coefficients for coefficients, _ in explained])
        self.duals = [process.dual(rest) for process, (_, rest) in zip(self.processes, explained, strict=True)]

    def _discrepancy(self, times: Floats) -> Floats:
        """What this output's labs say that the inputs do not, standardised, at these rising times."""
        return self.processes[-1].drift(self._own_dual, (times - self.scales.origin) / self.scales.spacing)

    def _explain(self, process: Process, regressors: Floats) -> tuple[Floats, Floats]:
        """The coefficients, within the gain bounds, and the whitened results less what they explain."""
        if not len(regressors):
            return np.empty(0), process.whitened
        whitened, bounded = process.whiten(regressors), len(self.limits)
        coupled = len(regressors) - bounded
        information = whitened @ whitened.T + np.diag([FREE_GAIN**-2] * bounded + [coupled / COUPLING**2] * coupled)
        coefficients = np.linalg.solve(information, whitened @ process.whitened).astype(np.float64)
        if bounded:
            low, high = np.array(self.limits + [(-np.inf, np.inf)] * coupled).T
            if ((coefficients < low) | (coefficients > high)).any():
                root = np.linalg.cholesky(information).T
                best = lsq_linear(root, root @ coefficients, (low, np.nextafter(high, np.inf)), method="bvls").x
                coefficients = np.clip(best, low, high)
        return coefficients, process.whitened - coefficients @ whitened

    def predict(self, windows: Floats, times: Floats, leader: int, discrepancies: dict["Joint", Floats]) -> Floats:
        """(variants, 3, ticks): the mean, a result's deviation (the leader's only) and the bias, in the output's units.

        `discrepancies` keeps what one output has worked out about another for these times, for the next to use.
        """
        z, doubt, gaps = self.columns.standardise(windows)
        scaled = (times - self.scales.origin) / self.scales.spacing
        results = np.empty((len(self.processes), 3, len(times)))
        for v, process in enumerate(self.processes):
            process.predict(self.duals[v], project(z, *self._views[v]), scaled, v == leader, results[v])
        if gaps:
            results[leader, 1] += self._doubt_variance(leader, doubt)
            for gain, unknown in zip(self.coefficients[leader], self.bounded(doubt), strict=False):
                results[leader, 1] += (gain * unknown) ** 2
        for other in self._others:
            if other not in discrepancies:
                order = times.argsort()
                discrepancies[other] = np.empty(len(times))
                discrepancies[other][order] = other._discrepancy(times[order])
        regressors = np.array(self.bounded(z) + [discrepancies[other] for other in self._others], ndmin=2)
        _finish(
            results, self.coefficients, regressors, len(self.limits), self._warps, self.scales.centre, self.scales.scale
        )
        return results


@njit(cache=True, nogil=True, error_model="numpy")
def _finish(
    results: Floats, coefficients: Floats, regressors: Floats, bounded: int, warps: Floats, centre: float, scale: float
) -> None:
    """Add the regressors, and undo the warp and the scaling."""
    for v in range(len(results)):
        skew, usual_variance, lowest, highest = warps[v, 0], warps[v, 1], warps[v, 2], warps[v, 3]
        flat = 1 - skew * skew
        for i in range(results.shape[2]):
            mean, bias = results[v, 0, i], results[v, 2, i]
            for r in range(coefficients.shape[1]):
                mean += coefficients[v, r] * regressors[r, i]
                bias += coefficients[v, r] * regressors[r, i] if r >= bounded else 0.0
            within = min(max(mean, lowest), highest)
            shifted = within + skew
            root = np.sqrt(shifted * shifted + flat + 0.8 * min(usual_variance, 4.0))  # near its mean over the noise
            slope = (1 - skew * shifted / root) / flat
            value = (shifted - skew * root) / flat + min(slope, BEYOND) * (mean - within)
            results[v, 0, i] = centre + scale * value
            results[v, 1, i] = scale * slope * np.sqrt(results[v, 1, i])
            results[v, 2, i] = scale * slope * bias
