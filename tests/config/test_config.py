import pytest

from streamid.config.loading import build_config, load_config
from streamid.config.plant import MOST_TERMS
from streamid.errors import InputError
from streamid.models.projection.basis import MAX_TERMS

MODEL = '[model.Mill]\ninputs = ["a", "b"]\noutputs = ["y"]\n'


@pytest.fixture
def load(tmp_path):
    def load(text, encoding="utf-8"):
        (tmp_path / "plant.toml").write_bytes(text.encode(encoding))
        return load_config(tmp_path / "plant.toml")

    return load


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "model: missing"),
        ("[model.m\n", "line 1"),
        (MODEL.replace(" =", "\u00a0="), "no-break spaces"),
        (MODEL.replace("inputs", "imputs"), "model.Mill.imputs: unknown key. Did you mean 'inputs'?"),
        ("[mqqt]\n" + MODEL, "mqqt: unknown key. Did you mean 'mqtt'?"),
        (MODEL + "input.a.unti = 'x'", "model.Mill.input.a.unti: unknown key. Did you mean 'unit'?"),
        (
            f"[model.m]\ninputs = {[f'u{i}' for i in range(500)]}\noutputs = {list('abcdef')}",
            "500 inputs times 6 outputs is 3,000, and the limit is 2,500",
        ),
        (MODEL + "every = 10", 'model.Mill.every: 10 is not a duration such as "10s"'),
        (MODEL + 'every = "soon"', "model.Mill.every: 'soon' is not a duration"),
        (MODEL + 'every = "0s"', "`every` must be at least"),
        (MODEL + 'memory = "-1h"', "model.Mill.memory"),
        (MODEL + 'method = "pls"', "model.Mill.method: 'pls' is not 'auto', 'projection' or 'tmodel'"),
        (MODEL.replace('"b"', '"a"'), "model.Mill.inputs: 'a' is listed twice"),
        (MODEL.replace('["y"]', "[]"), "model.Mill.outputs"),
        (MODEL.replace('"y"', '"y/z"'), "model.Mill.outputs[1]: 'y/z' goes into MQTT topics"),
        (MODEL.replace("Mill", '"a+b"'), "'a+b' goes into MQTT topics"),
        (MODEL.replace("Mill", "tags"), "model.tags: that name is taken"),
        (MODEL + "input.c.unit = 'x'", "model.Mill.input: 'c' is not among"),
        (MODEL + "output.z.unit = 'x'", "'z' is not among the model's outputs"),
        (MODEL + "input.a = { min = 5, max = 1 }", "model.Mill.input.a: min (5.0) must be below max"),
        (MODEL + "input.a.gain = [2, 1]", "model.Mill.input.a.gain: [2.0, 1.0] must be [low, high]"),
        (MODEL + "input.a.gain.y = [2, 1]", "model.Mill.input.a.gain.y: [2.0, 1.0] must be [low, high]"),
        (MODEL + "input.a.gain = [0, 1]\noutput.y.baseline = '2 * a'", "the baseline reads 'a' too"),
        (MODEL + "output.y.tag = 'AI'", "`tag` needs either"),
        (MODEL + "adapt = 'bias'", "go together"),
        (MODEL + "exclude = [{ end = 2026-01-01 }]", "set `timezone`"),
        (MODEL + "running = 'c > 1'", "model.Mill.running: unknown name 'c'"),
        (MODEL + "running = 'a >'", "model.Mill.running: cannot read"),
        (MODEL.replace('"b"', ", ".join(f'"t{i}"' for i in range(30))) + "degree = 3", "terms"),
        ("calc = { p = 'q', q = 'p' }\n" + MODEL, "is a cycle"),
        ("timezone = 'Berlin'\n" + MODEL, "timezone: 'Berlin' is not a zone name"),
        ("mqtt.url = 'localhost'\n" + MODEL, "mqtt.url: must look like"),
        ("mqtt.ca_file = 'ca.pem'\n" + MODEL, "`url` is not mqtts://"),
        ("http.listen = '10420'\n" + MODEL, "http.listen"),
    ],
)
def test_a_mistake_gets_its_place_and_its_cause(load, text, words):
    with pytest.raises(InputError) as caught:
        load(text)
    assert words in str(caught.value) and "plant.toml" in str(caught.value) and "\n" not in str(caught.value)


def test_a_missing_file_and_a_legacy_encoding_are_named(load, tmp_path):
    with pytest.raises(InputError, match="No such file"):
        load_config(tmp_path / "nowhere.toml")
    with pytest.raises(InputError, match="UTF-8"):
        load(MODEL + "input.a.unit = '°C'", "cp1252")


def test_the_config_refuses_the_terms_that_the_projection_would():
    assert MOST_TERMS == MAX_TERMS


def test_a_file_from_notepad_is_the_same(load):
    assert load("\ufeff" + MODEL.replace("\n", "\r\n")) == load(MODEL)


def test_the_environment_overrides_any_key(load, monkeypatch):
    monkeypatch.setenv("STREAMID_MQTT__URL", "mqtt://127.0.0.1:1")
    monkeypatch.setenv("STREAMID_MQTT__USERNAME", "1234")
    monkeypatch.setenv("STREAMID_MQTT__PASSWORD", '{"a": 007}')
    monkeypatch.setenv("STREAMID_MODEL__MILL__EVERY", "2m")
    monkeypatch.setenv("STREAMID_MODEL__MILL__INPUTS", '["c"]')
    config = load(MODEL)
    assert (config.mqtt.url, config.mqtt.password.get_secret_value()) == ("mqtt://127.0.0.1:1", '{"a": 007}')
    assert (config.model["Mill"].every, config.model["Mill"].inputs) == (120_000_000, ["c"])
    assert "007" not in repr(config)
    monkeypatch.setenv("STREAMID_MQTT__ULR", "x")
    with pytest.raises(InputError, match=r"mqtt\.ulr: unknown key.*environment"):
        load(MODEL)


def test_a_group_has_its_own_identity_state_and_tags(load):
    config = load(MODEL + "group = 'east'\n" + MODEL.replace("Mill", "Kiln").replace('"b"', '"c"'))
    assert config.subscribed_tags == ["a", "b", "c"]
    east = config.for_group("east")
    assert (east.instance, east.state_dir.name, east.subscribed_tags) == ("streamid-east", "east", ["a", "b"])
    with pytest.raises(InputError, match="no model has group"):
        config.for_group("west")


def test_the_more_inputs_a_model_has_the_fewer_ticks_it_may_remember():
    model = {"inputs": [f"tag{number}" for number in range(500)], "outputs": ["y"], "every": "1s"}
    build_config({"model": {"m": model | {"memory": "50000s"}}})
    with pytest.raises(InputError, match="is over 50,000 ticks"):
        build_config({"model": {"m": model | {"memory": "50001s"}}})
