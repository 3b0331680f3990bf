"""From moments to polynomials: the moment formulas (§4), their refinement (§2) and successive hypotheses (§6a)."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import fdtrc

from streamid.errors import InputError
from streamid.models.contract import Floats
from streamid.models.projection.basis import count_terms, shared_basis
from streamid.models.projection.moments import Moments
from streamid.models.projection.polynomial import Polynomial

SIGNIFICANCE = 0.01
LEAST_FREEDOM = 3  # to test a hypothesis with
ROUNDING = 1e-13  # an unexplained share of the variance that float64 moments cannot tell from none


class DivergenceError(InputError):
    """The refinement iterates move away from their fixed point."""


@dataclass(frozen=True)
class Hypothesis:
    """The F test that the terms of one degree add nothing to those below it."""

    degree: int
    added_terms: int
    freedom: float
    f: float
    p: float
    explained: float


def fixed_point(
    moments: Moments, output: int = 0, degree: int | None = None, penalty: Floats | None = None
) -> Polynomial:
    """The solution of G·c = c⁰: weighted least squares, with ridge `penalty` on the diagonal."""
    solution = moments.solve(degree, penalty)
    kept = solution[-1] > 0
    index = np.flatnonzero(kept)
    gram = moments.sums[0][np.ix_(index, index)]
    if penalty is not None:
        gram = gram + np.diag(penalty[index])
    scale = np.outer(*[gram.diagonal() ** -0.5] * 2)
    influence = np.zeros((len(kept), len(kept)))
    if penalty is not None or len(index) < moments.count:
        influence[np.ix_(index, index)] = np.linalg.inv(gram * scale) * scale
    terms = slice(len(kept))
    fit = linear_estimate(moments, output, degree, solution[output], influence, moments.sums[-1, terms, terms])
    return replace(fit, kept=kept)


def linear_estimate(
    moments: Moments, output: int, degree: int | None, coefficients: Floats, influence: Floats, squares: Floats
) -> Polynomial:
    """Completes coefficients of the form `influence`·Σ w·h·F with their errors, where `squares` is Σ w²·hhᵀ."""
    terms, column, gram = len(coefficients), moments.basis.size + output, moments.sums[0]
    spread = influence @ squares @ influence.T
    total = gram[column, column] - gram[0, column] ** 2 / gram[0, 0]
    residual = _residual(moments, output, coefficients)
    # The share of the weight that fitting uses up; without weights, exactly the number of terms.
    fitted = float((spread * gram[:terms, :terms]).sum()) / gram[0, 0]
    freedom = moments.effective_count * (1 - fitted) if spread.any() and fitted < 1 - 1e-6 else np.nan
    noise = residual / gram[0, 0] * moments.effective_count / freedom
    coefficients = coefficients.copy()
    coefficients[0] += moments.centre[moments.inputs + output]
    return Polynomial(
        basis=shared_basis(moments.inputs, degree or moments.basis.degree),
        centre=moments.centre[: moments.inputs].copy(),
        spread=np.sqrt(moments.term_variances()[1 : 1 + moments.inputs]),
        coefficients=coefficients,
        covariance=noise * spread,
        kept=np.ones(terms, bool),
        noise_variance=float(noise),
        freedom=float(freedom),
        explained=float(1 - residual / total) if total > 0 else 0.0,
    )


def refine(start: Floats, coupling: Floats, steps: int) -> Floats:
    """The iterates of (2.3): bᵐ = b⁰ + bᵐ⁻¹ − A·bᵐ⁻¹."""
    if steps < 0:
        raise InputError(f"refinements must be 0 or more, not {steps}")
    rest = np.eye(len(start)) - coupling
    if steps and (radius := np.abs(np.linalg.eigvals(rest)).max()) >= 1 - 1e-9:
        raise DivergenceError(
            f"the refinement diverges (spectral radius {radius:.3g}), because the inputs are correlated or far from "
            "uniform: leave the number of refinements out to get their fixed point"
        )
    iterate = start
    for _ in range(steps):
        iterate = start + rest @ iterate
    return iterate


def moment_iterate(moments: Moments, output: int, degree: int, box: Floats, steps: int) -> Polynomial:
    """The moment formulas c⁰ = mean(F·φ) / E[φ²] on Legendre products φ over the box, refined `steps` times."""
    limit = fixed_point(moments, output, degree)
    to_legendre, norms = limit.basis.legendre(*(box - limit.centre))
    to_legendre, norms = to_legendre[limit.kept] * limit.kept, norms[limit.kept]
    means, terms = moments.sums[0] / moments.sums[0, 0, 0], limit.basis.size
    column = moments.basis.size + output
    # F is taken about its mean. Otherwise an output near 3,800 would leak into every coefficient.
    start = to_legendre @ (means[:terms, column] - means[:terms, 0] * means[0, column]) / norms
    coupling = to_legendre @ means[:terms, :terms] @ to_legendre.T / norms[:, None]
    coefficients = to_legendre.T @ refine(start, coupling, steps)
    coefficients[0] += means[0, column]
    return short_of(limit, moments, output, coefficients)


def short_of(limit: Polynomial, moments: Moments, output: int, coefficients: Floats) -> Polynomial:
    """An iterate, whose error is that of its fixed point together with the distance still to go."""
    total = _residual(moments, output, moments.means()[moments.inputs + output, None])
    explained = 1 - _residual(moments, output, coefficients) / total if total else 0.0
    coefficients[0] += moments.centre[moments.inputs + output]
    gap = coefficients - limit.coefficients
    return replace(
        limit, coefficients=coefficients, covariance=limit.covariance + np.outer(gap, gap), explained=explained
    )


def hypotheses(moments: Moments, output: int = 0) -> list[Hypothesis]:
    """Tests each degree against the one below, as far as the samples reach. With weights it is Wald's test."""
    tests = []
    for degree in range(1, moments.basis.degree + 1):
        first = count_terms(moments.inputs, degree - 1)
        if moments.count <= first + LEAST_FREEDOM:
            break
        fit = fixed_point(moments, output, degree)
        added = first + np.flatnonzero(fit.kept[first:])
        if not (len(added) and fit.freedom > LEAST_FREEDOM - 1e-6 and fit.noise_variance > 0):
            break
        covariance = fit.covariance[np.ix_(added, added)]
        if not (covariance.diagonal() > 0).all():  # a term that forgetting has all but erased
            break
        error = np.sqrt(covariance.diagonal())
        scores = fit.coefficients[added] / error
        f = float(scores @ np.linalg.lstsq(covariance / np.outer(error, error), scores)[0]) / len(added)
        p = float(fdtrc(len(added), fit.freedom, f))
        tests.append(Hypothesis(degree, len(added), fit.freedom, f, p, fit.explained))
    return tests


def earned_degree(tests: list[Hypothesis]) -> int:
    """The highest degree that passes. An odd function fails the quadratic test and still earns the cubic."""
    return max((test.degree for test in tests if test.p < SIGNIFICANCE), default=1)


def _residual(moments: Moments, output: int, coefficients: Floats) -> float:
    """Σ w·(F − fit)², for coefficients about the centre."""
    terms, column, gram = len(coefficients), moments.basis.size + output, moments.sums[0]
    residual = gram[column, column] + coefficients @ (gram[:terms, :terms] @ coefficients - 2 * gram[:terms, column])
    return float(max(residual, ROUNDING * gram[column, column]))
