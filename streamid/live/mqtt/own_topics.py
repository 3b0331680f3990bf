"""streamid's own topics, under the configured prefix."""

from dataclasses import dataclass


@dataclass(frozen=True)
class OwnTopics:
    """All but the forecasts' topics, which `[publish]` sets."""

    prefix: str

    @property
    def rows(self) -> str:
        return f"{self.prefix}/tags"

    def status(self, instance: str) -> str:
        return f"{self.prefix}/status/{instance}"

    def lab(self, model: str) -> str:
        return f"{self.prefix}/{model}/lab"

    def receipt(self, model: str) -> str:
        return f"{self.prefix}/{model}/receipt"

    def card(self, model: str, output: str) -> str:
        return f"{self.prefix}/{model}/model/{output}"
