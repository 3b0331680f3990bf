"""How one output did in a backtest."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import msgspec
import numpy as np

from streamid.config.plant import ModelSpec
from streamid.engine.forecasts.scores import Score, Scorecard
from streamid.engine.records import Lab
from streamid.engine.snapshot import ModelView
from streamid.models.contract import Floats, Identification, InputEffect
from streamid.offline.ticks import Ticks, numbers_in
from streamid.values.times import iso
from streamid.views.verdict import Verdict, judge, scored_since

LEAST_IMPORTANCE = 0.005
OUTSIDE_WORTH_A_NOTE = 0.1  # of the results: exports are seldom cut at the same minute


@dataclass(frozen=True)
class Outcome:
    """How one output did."""

    model: str
    output: str
    verdict: Verdict
    score: Score | None  # None if no result had both a forecast and an earlier result
    scores_by_grade: dict[str, Score]
    results: int  # every one that had a forecast, even if it was not learned
    rmse: float | None  # over those
    identification: Identification | None
    no_evidence: str  # why no input can be said to matter, if so
    labs: dict[str, int]  # by status
    repeatability: float | None
    analyser_offset: float | None
    overlaps: bool  # some results were sampled in the period of the readings, or there are none

    def ranked_effects(self, most: int) -> list[InputEffect]:
        """The inputs that matter, the most important first, and any whose gain is at its bound."""
        if self.no_evidence or self.identification is None:
            return []
        ranked = sorted(self.identification.effects, key=lambda effect: -effect.importance)
        return [e for i, e in enumerate(ranked) if e.at_bound or (i < most and e.importance >= LEAST_IMPORTANCE)]

    def as_record(self) -> dict[str, object]:
        return {
            "model": self.model,
            "output": self.output,
            "verdict": self.verdict.answer,
            "results": self.results,
            "rmse": self.rmse,
            "last_lab_rmse": self.score and self.score.last_lab_rmse,
            "best_rival": self.verdict.rival or None,
            "best_rival_rmse": self.verdict.rival_rmse,
            "coverage": self.score and self.score.coverage,
            "findings": self.verdict.findings,
        }


def outcome_of(model: ModelView, output: str, ticks: Ticks, period: tuple[int, int], since: int) -> Outcome:
    """Only the results that were sampled from `since` on are scored."""
    now = model.output(output)
    scores = model.all_scores(output)
    found = model.identification(output)
    labs = [filed.lab for filed in model.filed(output)]
    overlaps = not labs or bool(_within(labs, period).any())
    if overlaps:
        explain_nothing = found is not None and found.inputs_explain_nothing
        shares = ticks.quality_shares(since)
        others = [model.all_scores(other) for other in model.spec.outputs if other != output]
        verdict = judge(scores, explain_nothing, shares["good"] + shares["uncertain"], others, since)
    else:
        verdict = Verdict("too early", [lack_of_overlap(model, output, period)])
    exact = [lab for lab in labs if not lab.qualifier and lab.taken >= since]
    errors = forecasts_for(exact, model, output, ticks) - np.array([lab.value for lab in exact])
    errors = errors[~np.isnan(errors)]
    return Outcome(
        model=model.name,
        output=output,
        verdict=verdict,
        score=_score_since(scores, since),
        scores_by_grade=replace(scores, points=[p for p in scores.points if p.sampled_at >= since]).scores_by_grade(),
        results=len(errors),
        rmse=float(np.sqrt(np.mean(errors**2))) if len(errors) else None,
        identification=found,
        no_evidence=_no_evidence(verdict, scores.has_baseline),
        labs={str(status): count for status, count in now.labs.items() if count},
        repeatability=now.repeatability,
        analyser_offset=now.analyser_offset,
        overlaps=overlaps,
    )


def _score_since(scores: Scorecard, since: int) -> Score | None:
    score, trusted = (card.score_of(scored_since(card, since)) for card in (scores, scores.without_suspects))
    return msgspec.structs.replace(score, without_suspects=trusted) if score and score.suspects else score


def forecasts_for(labs: Sequence[Lab], model: ModelView, output: str, ticks: Ticks) -> Floats:
    """What was said of each sample before its result was known, whether or not the engine was given that result."""
    judged = {filed.lab.taken: filed.forecast.value for filed in model.filed(output) if filed.status != "pending"}
    return np.array([judged[lab.taken] if lab.taken in judged else _standing(lab, model.spec, ticks) for lab in labs])


def _standing(lab: Lab, spec: ModelSpec, ticks: Ticks) -> float:
    """The forecast that stood when the sample was taken, or their mean over a composite sample. NaN if none."""
    start, end = ((time - spec.horizon) // spec.every * spec.every for time in (lab.taken_from, lab.taken))
    values = numbers_in(ticks.between(start, end + 1), "value")
    values = values[~np.isnan(values)]
    return float(values.mean()) if len(values) else np.nan


def lack_of_overlap(model: ModelView, output: str, period: tuple[int, int]) -> str:
    """A sentence, if many results were sampled outside the period of the readings."""
    labs = [filed.lab for filed in model.filed(output)]
    outside = int((~_within(labs, period)).sum())
    if outside <= OUTSIDE_WORTH_A_NOTE * len(labs):
        return ""
    times = [lab.taken for lab in labs]
    periods = f"the readings are from {_days(*period)}, and the lab results from {_days(min(times), max(times))}"
    if outside == len(labs):
        return f"The files do not overlap: {periods}. Export the same period in both, and check how dates were read."
    return f"The files overlap only in part, so {outside:,} of {len(labs):,} results have no readings: {periods}."


def _within(labs: list[Lab], period: tuple[int, int]) -> np.ndarray:
    start, end = period
    return np.array([start <= lab.taken <= end for lab in labs], bool)


def _days(start: int, end: int) -> str:
    return " to ".join(iso(time)[:16].replace("T", " ") for time in (start, end)) + " UTC"


def _no_evidence(verdict: Verdict, has_baseline: bool) -> str:
    if verdict.sensors_help:
        return ""
    if verdict.answer == "too early":
        return "There are too few lab results to say which inputs matter."
    if has_baseline:
        return "The sensors explain nothing beyond the baseline, as far as these results show."
    return "The sensors explain nothing here, as far as these results show: the forecast follows the labs."
