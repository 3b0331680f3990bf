"""What the labs have covered: each input's range, and the grades."""

from collections import Counter

import numpy as np
from numba import njit
from numpy.typing import NDArray

from streamid.models.columns import Columns, Ints
from streamid.models.contract import CATEGORY_FLOOR, Floats
from streamid.models.samples import HIGHEST, LOWEST, Lab

LABS_PER_GRADE = 3
_LOW, _HIGH, _CENTRE, _SCALE, _SIGHT = range(5)


class Coverage:
    def __init__(self, inputs: int, watched: tuple[int, ...] | None, columns: Columns) -> None:
        self._watched = np.array(range(inputs) if watched is None else watched, dtype=np.int64)
        self._table = np.full((5, inputs), [[np.inf], [-np.inf], [0], [0], [np.inf]])
        real = columns.limit > 0
        # Far past its limit all of an input's readings look alike to the model, whatever the labs have covered.
        sight = 2 * columns.limit * columns.scale
        self._table[_CENTRE:, columns.source[real]] = np.array([columns.centre, columns.scale, sight])[:, real]
        self._grades: Counter[tuple[int, float]] = Counter()
        self._known_grades = np.empty((0, 2))

    def add(self, labs: list[Lab]) -> None:
        spans = np.array([self._table[:_CENTRE], *(lab.spans[LOWEST : HIGHEST + 1] for lab in labs)])
        self._table[_LOW], self._table[_HIGH] = spans[:, 0].min(axis=0), spans[:, 1].max(axis=0)
        self._grades.update(grade for lab in labs if lab.categories for grade in lab.grades())
        known = [grade for grade, count in self._grades.items() if count >= LABS_PER_GRADE]
        self._known_grades = np.array(known, dtype=np.float64).reshape(-1, 2)

    def check(self, windows: Floats, distance: Floats, strange: Ints, new_grade: NDArray[np.bool_]) -> None:
        """Fill in by tick: how many margins too far out the worst input is, which it is, and if the grade is new."""
        _check(windows, self._watched, self._table, self._known_grades, distance, strange, new_grade)


@njit(cache=True, nogil=True, error_model="numpy")
def _check(
    windows: Floats,
    watched: Ints,
    table: Floats,
    known_grades: Floats,
    distance: Floats,
    strange: Ints,
    new_grade: NDArray[np.bool_],
) -> None:
    lags = windows.shape[1]
    for i in range(len(windows)):
        distance[i], strange[i], new_grade[i] = 0.0, -1, False
        for k in watched:
            newest, low, high = windows[i, 0, k], table[_LOW, k], table[_HIGH, k]
            if CATEGORY_FLOOR <= newest < np.inf:
                known = False
                for g in range(len(known_grades)):
                    known |= known_grades[g, 0] == k and known_grades[g, 1] == newest
                new_grade[i] |= not known
            elif low <= high:
                margin = max((high - low) / 2, 2 * table[_SCALE, k], 1e-9 * abs(high), 1e-200)
                beyond = 0.0
                for lag in range(lags):  # a past spike counts for little, a past stop for longer
                    x = windows[i, lag, k]
                    if (x < low or x > high) and -np.inf < x < CATEGORY_FLOOR:
                        beyond += min(max(low - x, x - high) / margin, 10.0) / (lags if lag else 1)
                if abs(newest) < np.inf:
                    beyond = max(beyond, min(abs(newest - table[_CENTRE, k]) / table[_SIGHT, k], 10.0))
                if beyond > 1 + distance[i]:
                    distance[i], strange[i] = beyond - 1, k
