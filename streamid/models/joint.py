"""The joint model of one output: its variants, kept in step with the newest labs."""

import numpy as np
from numba import njit
from scipy.optimize import lsq_linear

from streamid.models.columns import Ints
from streamid.models.contract import CATEGORY_FLOOR, Design, Floats
from streamid.models.fitting import warp
from streamid.models.process import Process
from streamid.models.samples import Lab, common_start, windows_of
from streamid.models.tuning import Tuned, gain_limits

WINDOW, STRIDE = 384, 32  # the oldest labs leave in blocks, so that most new ones only add a row
COUPLING = 0.4  # the prior deviation of one output's answer to another's drift, both standardised
FREE_GAIN = 3.0
LABS_PER_GRADE = 3


class Joint:
    def __init__(self, design: Design, output: int, tuned: Tuned) -> None:
        self.tuned, self.scales, self.columns = tuned, tuned.scales, tuned.columns
        self.limits = gain_limits(design, output, tuned.columns, tuned.scales)
        self.labs: list[Lab] = []
        self.processes: list[Process] = []
        self.others: list[Joint] = []
        self._bounded = np.empty((0, len(self.limits)))  # by lab: those inputs through their responses
        spec = design.outputs[output]
        self._watched = np.array(range(len(design.inputs)) if spec.inputs is None else spec.inputs, dtype=np.int64)
        self._units = np.zeros(len(design.inputs))
        self._units[self.columns.source] = self.columns.scale * (self.columns.limit > 0)

    def follow(self, rows: list[Lab]) -> None:
        """Take in the labs as they now are. Only those from the first change on are worked through."""
        labs = rows[max(0, len(rows) - WINDOW) // STRIDE * STRIDE :]
        keep = common_start(self.labs, labs)
        if not self.processes or len(labs) > len(self.processes[0].times):
            keep, capacity = 0, min(len(labs) * 5 // 4 + 8, WINDOW + STRIDE)
            pairs = zip(self.tuned.fits, self.tuned.bases(), strict=True)
            self.processes = [Process(fit.covariance, basis, capacity) for fit, basis in pairs]
        appended = 0 < keep == len(self.labs) < len(labs)
        keep = min(keep, len(labs) - 1)
        z, doubt = self.columns.standardise(windows_of(labs[keep:]))
        times, values, noise = self.scales.of(labs[keep:])
        self._bounded = np.concatenate([self._bounded[:keep], self.through_responses(z)])
        for process, fit in zip(self.processes, self.tuned.fits, strict=True):
            process.extend(keep, z, doubt, times, warp(values, fit.skew), noise)
        self._cover(labs[keep:] if appended else labs, appended)
        self.labs = labs
        self._times = np.concatenate([self._times[:keep] if keep else [], [lab.time for lab in labs[keep:]]])
        first = self.processes[0]
        self._own_dual = first.dual(self._explain(first, self._bounded.T)[1])

    def _cover(self, labs: list[Lab], add: bool) -> None:
        spans = np.array([lab.spans[1:] for lab in labs] + ([self._covered] if add else []))
        self._covered = np.array([spans[:, 0].min(axis=0), spans[:, 1].max(axis=0)])
        self._grades: dict[tuple[int, float], int] = self._grades if add else {}
        for lab in labs:
            if lab.categories:
                for grade in lab.grades():
                    self._grades[grade] = self._grades.get(grade, 0) + 1
        known = [grade for grade, count in self._grades.items() if count >= LABS_PER_GRADE]
        self._known_grades = np.array(known, dtype=np.float64).reshape(-1, 2)

    def through_responses(self, z: Floats) -> Floats:
        count = len(self.limits)
        return (z[:, :count] * self.tuned.responses[:count]).sum(axis=2)

    def discrepancy(self, times: Floats) -> Floats:
        """What this output's labs say that the inputs do not, standardised, at these times."""
        return self.processes[0].drift(self._own_dual, (times - self.scales.origin) / self.scales.spacing)

    def couple(self, others: list["Joint"]) -> None:
        """Weigh the labs anew, given the discrepancies of the related outputs."""
        self.others = others
        regressors = np.array([*self._bounded.T, *(other.discrepancy(self._times) for other in others)])
        explained = [self._explain(process, regressors.reshape(-1, len(self.labs))) for process in self.processes]
        self.coefficients = [coefficients for coefficients, _ in explained]
        self.duals = [process.dual(rest) for process, (_, rest) in zip(self.processes, explained, strict=True)]

    def _explain(self, process: Process, regressors: Floats) -> tuple[Floats, Floats]:
        """Generalised least squares within the gain bounds: the coefficients, and the whitened results less them."""
        results, bounded = process.whitened[: process.count], len(self.limits)
        if not len(regressors):
            return np.empty(0), results
        whitened = process.whiten(np.ascontiguousarray(regressors))
        coupled = len(regressors) - bounded
        precision = np.repeat([FREE_GAIN**-2, coupled / COUPLING**2], [bounded, coupled])
        information, pull = whitened @ whitened.T + np.diag(precision), whitened @ results
        coefficients = np.linalg.solve(information, pull)
        if bounded:
            low, high = np.array(self.limits + [(-np.inf, np.inf)] * coupled).T
            if ((coefficients < low) | (coefficients > high)).any():
                root = np.linalg.cholesky(information).T
                best = lsq_linear(root, root @ coefficients, (low, np.nextafter(high, np.inf)), method="bvls").x
                coefficients = np.clip(best, low, high)
        return coefficients, results - coefficients @ whitened

    def predict(self, windows: Floats, times: Floats) -> Floats:
        """(variants, 3, ticks): the mean, a lab result's deviation and the bias correction, in the output's units."""
        z, doubt = self.columns.standardise(windows)
        scaled = (times - self.scales.origin) / self.scales.spacing
        results = np.empty((len(self.processes), 3, len(times)))
        discrepancies = [other.discrepancy(times) for other in self.others]
        bounded = list(self.through_responses(z).T) if self.limits else []
        for index, process in enumerate(self.processes):
            result = results[index]
            result[:] = process.predict(self.duals[index], z, doubt, scaled, True)
            for position, (coefficient, regressor) in enumerate(
                zip(self.coefficients[index], bounded + discrepancies, strict=True)
            ):
                result[0] += coefficient * regressor
                if position >= len(bounded):
                    result[2] += coefficient * regressor
                else:
                    result[1] += (coefficient * self.through_responses(doubt)[:, position]) ** 2
            _unwarp(result, self.tuned.fits[index].skew, self.scales.centre, self.scales.scale)
        return results

    def novelty(self, windows: Floats) -> tuple[Floats, Ints, np.ndarray]:
        """By tick: how far an input is outside what the labs cover, which one (or −1), and whether the grade is new."""
        return _novelty(windows, self._watched, self._covered, self._units, self._known_grades)


@njit(cache=True, nogil=True)
def _unwarp(result: Floats, skew: float, centre: float, scale: float) -> None:
    flat = 1 - skew * skew
    for i in range(result.shape[1]):
        shifted, variance = result[0, i] + skew, result[1, i]
        root = np.sqrt(shifted * shifted + flat + 0.8 * min(variance, 4.0))  # close to its mean over the posterior
        slope = (1 - skew * shifted / root) / flat
        result[0, i] = centre + scale * (shifted - skew * root) / flat
        result[1, i] = scale * slope * np.sqrt(variance)
        result[2, i] *= scale * slope


@njit(cache=True, nogil=True)
def _novelty(
    windows: Floats, watched: Ints, covered: Floats, units: Floats, known_grades: Floats
) -> tuple[Floats, Ints, np.ndarray]:
    ticks, lags = len(windows), windows.shape[1]
    distance, strange, new_grade = np.zeros(ticks), np.full(ticks, -1), np.zeros(ticks, np.bool_)
    for i in range(ticks):
        for k in watched:
            newest, low, high = windows[i, 0, k], covered[0, k], covered[1, k]
            if CATEGORY_FLOOR <= newest < np.inf:
                known = False
                for grade in known_grades:
                    known |= grade[0] == k and grade[1] == newest
                new_grade[i] |= not known
            elif low <= high:
                beyond = 0.0
                for lag in range(lags):  # a past spike soon counts for little, a past stop for longer
                    x = windows[i, lag, k]
                    if (x < low or x > high) and -np.inf < x < CATEGORY_FLOOR:
                        beyond += max(low - x, x - high) / (lags if lag else 1)
                if beyond > 0:
                    margin = max((high - low) / 2, 2 * units[k], 1e-9 * abs(high), 1e-200)
                    if beyond > margin * (1 + distance[i]):
                        distance[i], strange[i] = min(beyond, 1e9 * margin) / margin - 1, k
    return distance, strange, new_grade
