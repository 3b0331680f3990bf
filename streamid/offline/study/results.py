"""The lab results that a study goes by, and where it splits them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from msgspec.structs import replace

from streamid.engine.forecasts.evidence import ENOUGH_LABS
from streamid.engine.records import Lab, Times
from streamid.engine.snapshot import ModelView
from streamid.models.contract import Floats

LATER_SHARE = 1 / 3
FEWEST_TO_CHOOSE = 20  # results in the earlier history
TOO_FEW_TO_SPLIT = 30  # results in all


@dataclass(frozen=True)
class Results:
    """One output's results as they stand, in order of sampling."""

    labs: list[Lab]  # those that can be scored
    given: list[Lab]  # all of them, as the files gave them
    earlier: int  # so many of `labs` were sampled before the split
    suspects: frozenset[Lab] = frozenset()

    @cached_property
    def times(self) -> Times:
        return np.array([lab.taken for lab in self.labs], np.int64)

    @cached_property
    def values(self) -> Floats:
        return np.array([lab.value for lab in self.labs], float)

    @cached_property
    def without_suspects(self) -> "Results":
        earlier = sum(lab not in self.suspects for lab in self.labs[: self.earlier])
        return Results([lab for lab in self.labs if lab not in self.suspects], self.given, earlier)

    @property
    def can_choose(self) -> bool:
        return self.earlier >= FEWEST_TO_CHOOSE and bool(np.ptp(self.values[: self.earlier]))


def split_results(model: ModelView, period: tuple[int, int]) -> tuple[dict[str, Results], int]:
    """Each output's results, and the time at which the later history begins."""
    start, end = period
    filed = {name: sorted(model.filed(name), key=lambda one: one.lab.taken) for name in model.spec.outputs}
    usable = {
        name: [
            one.lab
            for one in own
            if one.status not in ("excluded", "unmatched", "retracted")
            and not one.lab.qualifier
            and start <= one.lab.taken <= end
        ]
        for name, own in filed.items()
    }
    splits = [labs[_earlier_count(len(labs))].taken for labs in usable.values() if len(labs) > TOO_FEW_TO_SPLIT]
    split = int(np.quantile(splits, 0.5, method="lower")) if splits else start
    results = {
        name: Results(
            labs=usable[name],
            given=[_as_sent(one.lab) for one in own if one.status != "retracted"],
            earlier=sum(lab.taken < split for lab in usable[name]),
            suspects=frozenset(one.lab for one in own if one.status == "suspect"),
        )
        for name, own in filed.items()
    }
    return results, split


def _earlier_count(count: int) -> int:
    """The later history gets enough for a verdict, if the earlier one can spare them."""
    return max(FEWEST_TO_CHOOSE, count - max(round(count * LATER_SHARE), ENOUGH_LABS + 1))


def _as_sent(lab: Lab) -> Lab:
    return replace(lab, shift=0, reported_at=(lab.reported_at or 0) - max(lab.shift, 0))
