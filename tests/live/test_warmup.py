from streamid.live.warmup import warm_up
from streamid.models.batches import covariance, summaries


def test_the_toy_plant_reaches_the_kernels_of_batches(monkeypatch):
    called = set()

    def watch(module, name):
        kernel = getattr(module, name)
        monkeypatch.setattr(module, name, lambda *arguments: called.add(name) or kernel(*arguments))

    watch(summaries, "_summarise")
    watch(covariance, "predict")
    warm_up({"projection"}, with_batches=True)
    assert called == {"_summarise", "predict"}
