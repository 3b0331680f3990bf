"""How far the forecast moves with each tag at steady state, through calculations and baselines too."""

import numpy as np

from streamid.config.plant import ModelSpec
from streamid.engine.forecasts.predictor import Predictor
from streamid.engine.inputs.features import Features
from streamid.engine.records import Times
from streamid.models.contract import Floats

TAGS_AT_ONCE = 32  # each takes two windows, and an outage puts every tag in doubt at once


class Sensitivity:
    """Slopes from the middle of the recent labs' readings to each end of their range.

    Doubts about readings are rare, so a tag's slopes are worked out only when they are asked for.
    """

    def __init__(self, spec: ModelSpec, features: Features, predictor: Predictor) -> None:
        self._spec = spec
        self._features = features
        self._predictor = predictor
        self._version: int | None = None

    def slopes(self, tags: Times) -> tuple[Floats, Floats]:
        """Each (tags, outputs): the slope over the whole range, and the size of the steeper half's."""
        if self._version != self._predictor.version:
            self._start_afresh()
        unknown = tags[np.isnan(self._whole[tags, 0])]
        for first in range(0, len(unknown), TAGS_AT_ONCE):
            self._work_out(unknown[first : first + TAGS_AT_ONCE])
        return self._whole[tags], self._steepest[tags]

    def _start_afresh(self) -> None:
        self._version = self._predictor.version
        recent = max(self._predictor.series, key=len).recent
        points = recent.points
        shape = (len(self._features.tags), len(self._spec.outputs))
        self._whole = np.full(shape, np.nan if points else 0.0)
        self._steepest = self._whole.copy()
        if points:
            ordered = recent.ordered_readings
            last = np.maximum(np.isfinite(ordered).sum(axis=0, keepdims=True) - 1, 0)
            self._lowest = ordered[0]
            self._middle = np.take_along_axis(ordered, last // 2, axis=0)[0]
            self._highest = np.take_along_axis(ordered, last, axis=0)[0]
            self._time = points[-1].sampled_at

    def _work_out(self, tags: Times) -> None:
        lowered = np.tile(self._middle, (len(tags), 1))
        raised = lowered.copy()
        lowered[np.arange(len(tags)), tags] = self._lowest[tags]
        raised[np.arange(len(tags)), tags] = self._highest[tags]
        forecasts = self._steady(np.vstack([lowered, raised, self._middle]))
        at_lowest, at_highest, at_middle = np.split(forecasts, [len(tags), 2 * len(tags)])
        fall = at_middle - at_lowest
        rise = at_highest - at_middle
        below = (self._middle - self._lowest)[tags, None]
        above = (self._highest - self._middle)[tags, None]
        self._whole[tags] = _ratio(fall + rise, below + above)
        self._steepest[tags] = np.maximum(abs(_ratio(fall, below)), abs(_ratio(rise, above)))

    def _steady(self, readings: Floats) -> Floats:
        """(rows, outputs): the forecasts if each row of readings had lasted for ever."""
        table = self._features.table(readings)
        windows = self._features.inputs(table)[:, None].repeat(self._spec.lags, axis=1)
        times = np.full(len(readings), self._time)
        prediction, _ = self._predictor.predict(windows, times, self._features.baseline(table))
        return prediction.value


def _ratio(change: Floats, span: Floats) -> Floats:
    return np.nan_to_num(change / np.where(span > 0, span, np.nan))
