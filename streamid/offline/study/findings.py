"""A study's answers: in sentences, as JSON, and as a report."""

from dataclasses import asdict, dataclass
from functools import cached_property
from itertools import takewhile
from pathlib import Path

from streamid.config.settings import duration_text
from streamid.offline.backtest import Backtest, write_json
from streamid.offline.outcome import Outcome
from streamid.offline.report import report_of
from streamid.offline.study.results import TOO_FEW_TO_SPLIT, Results
from streamid.offline.study.search import Search
from streamid.offline.study.worth import Worth, worth_of
from streamid.values.times import NEVER, SECOND, iso
from streamid.views.report_html import figure, seconds_in_words

FILES = ("report.html", "plant.toml", "study.json")
CLEARLY_WORSE = 0.1  # of the error
MOST_NAMED = 8  # tags in a sentence
_FRACTIONS = {2: "half", 4: "a quarter", 8: "an eighth"}


@dataclass(frozen=True)
class Sampling:
    """The errors over all later results, had the lab taken only one sample in so many."""

    one_in: int
    spacing: int
    rmse: float | None
    last_lab_rmse: float | None


@dataclass(frozen=True)
class ModelStudy:
    """What was found for one model."""

    name: str
    split: int  # the later history begins here
    results: dict[str, Results]
    search: Search
    sampling: dict[str, list[Sampling]]


@dataclass(frozen=True)
class Answers:
    """The five answers for one output."""

    name: str
    model: ModelStudy
    outcome: Outcome
    later_worth: Worth | None
    whole_worth: Worth | None

    @property
    def output(self) -> str:
        return self.outcome.output

    @property
    def sentences(self) -> dict[str, str]:
        """By question."""
        return {
            "Which tags?": self._tags() + self._caution(),
            "Are the lab's times right?": self.model.search.timings[self.output].finding,
            "Which memory and every?": self._dynamics(),
            "How often must the lab sample?": self._sampling(),
            "What is it worth?": self._worth(),
        }

    def as_record(self) -> dict[str, object]:
        search = self.model.search
        shift = search.timings[self.output].shift
        worth = self.later_worth
        return self.outcome.as_record() | {
            "scored_from": iso(self.model.split),
            "configured_rmse": search.configured.errors[self.output],
            "lab_shift": None if shift is None else shift / SECOND,
            "inputs": search.chosen.inputs,
            "tags": [asdict(tag) for tag in search.tags[self.output].chosen],
            "every": duration_text(search.chosen.every),
            "memory": duration_text(search.chosen.memory),
            "sampling": [asdict(row) | {"spacing": row.spacing / SECOND} for row in self.model.sampling[self.output]],
            "worth": worth and asdict(worth) | {"median_lead": worth.median_lead and worth.median_lead / SECOND},
        }

    def _tags(self) -> str:
        search = self.model.search
        if not self.model.results[self.output].can_choose:
            return f"It takes more than {TOO_FEW_TO_SPLIT} results that vary to choose tags for this output."
        kept, offered = len(search.chosen.inputs), len(search.configured.settings.inputs)
        keep = f"Keep {kept} of the model's {offered} inputs." if kept < offered else "Keep the inputs as they are."
        names = [tag.name for tag in search.tags[self.output].chosen]
        if not names:
            return f"{keep} The screening found none that helps this output more than chance would."
        others = [name for name in search.chosen.inputs if name not in names and kept < offered]
        also = f" The model also keeps {_listed(others)}." if others else ""
        return f"{keep} For this output the screening chose {_listed(names)}.{also}"

    def _caution(self) -> str:
        """The later results must not steer the choice, but the reader should know if they speak against it."""
        search = self.model.search
        configured = search.configured.errors[self.output]
        chosen = next((run.errors[self.output] for run in search.dynamics if run.is_chosen), None)
        if not (configured and chosen) or chosen <= (1 + CLEARLY_WORSE) * configured:
            return ""
        return f" But on the later results your own config did better: {figure(configured)} against {figure(chosen)}."

    def _dynamics(self) -> str:
        old, new = self.model.search.configured.settings, self.model.search.chosen
        if not self.model.search.dynamics:
            return "There are too few results to compare settings."
        words = []
        for key in ("memory", "every"):
            before, after = (duration_text(getattr(settings, key)) for settings in (old, new))
            words.append(
                f"Keep {key} at {after}." if before == after else f"Set {key} to {after}, in place of {before}."
            )
        return " ".join(words)

    def _sampling(self) -> str:
        rows = self.model.sampling[self.output]
        if len(rows) < 2 or not (today := rows[0].last_lab_rmse):
            return "There are too few results to try with fewer."
        if self.outcome.verdict.answer not in ("yes", "perhaps"):
            return "As often as today: the soft sensor has not shown that it can replace samples."
        enough = list(takewhile(lambda row: row.rmse is not None and row.rmse <= today, rows))
        if len(enough) < 2:
            return "As often as today: with half of the samples, the error is higher than the last lab's is now."
        least = enough[-1]
        return (
            f"Today's accuracy or better from {_FRACTIONS[least.one_in]} of the samples. With one every "
            f"{seconds_in_words(least.spacing / SECOND)} the error is {figure(least.rmse)}, and holding the last of "
            f"today's results gives {figure(today)}."
        )

    def _worth(self) -> str:
        worth = self.later_worth
        if worth is None:
            return "Set this output's spec in the config, to see which results outside it would have been announced."
        alarms = (
            f"{worth.false_alarms:,} of the {worth.results - worth.off_spec:,} results inside it had a false alarm."
        )
        if not worth.off_spec:
            return f"No later result was outside the specification. {alarms}"
        lead = f", typically {seconds_in_words(worth.median_lead / SECOND)} before the lab" if worth.median_lead else ""
        return (
            f"It announced {worth.announced:,} of {worth.off_spec:,} results outside the specification{lead}. {alarms}"
        )


def _listed(names: list[str]) -> str:
    return ", ".join(names[:MOST_NAMED]) + (f" and {len(names) - MOST_NAMED} more" if names[MOST_NAMED:] else "")


@dataclass(frozen=True)
class Study:
    """The recommended config, its backtest, and how it was chosen."""

    config: str  # TOML
    backtest: Backtest  # scored on the later history
    models: list[ModelStudy]

    @cached_property
    def answers(self) -> list[Answers]:
        """For each output."""
        answers = []
        studies = {model.name: model for model in self.models}
        for outcome in self.backtest.outcomes:
            study = studies[outcome.model]
            model = self.backtest.engine.models[outcome.model]
            record = model.all_scores(outcome.output), self.backtest.ticks[outcome.model, outcome.output]
            since = self.backtest.scored_from.get((outcome.model, outcome.output), NEVER)
            later, whole = (worth_of(model.spec.of_output(outcome.output), *record, t) for t in (since, NEVER))
            name = f"{outcome.model} / {outcome.output}" if len(studies) > 1 else outcome.output
            answers.append(Answers(name, study, outcome, later, whole))
        return answers

    def summary(self) -> str:
        paragraphs = []
        for each in self.answers:
            verdict = each.outcome.verdict
            lines = [f"{each.outcome.model}/{each.output}"]
            lines.append(f"Worth deploying? {verdict.answer.capitalize()}. {' '.join(verdict.findings)}")
            lines += [f"{question} {answer}" for question, answer in each.sentences.items()]
            paragraphs.append("\n  ".join(lines))
        return "\n\n".join(paragraphs)

    def write(self, folder: Path) -> None:
        report, config, records = (folder / name for name in FILES)
        config.write_bytes(self.config.encode())
        write_json(records, [each.as_record() for each in self.answers])
        html = report_of(self.backtest, "study.html", studies=self.models, answers=self.answers)
        report.write_bytes(html.encode(errors="replace"))
