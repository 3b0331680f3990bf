import gc
import json
import tracemalloc
from itertools import product
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from paho.mqtt.client import topic_matches_sub

from streamid.config.loading import build_config
from streamid.config.topics import disjoint
from streamid.engine.records import PLAIN, UNKNOWN_AGE
from streamid.errors import InputError
from streamid.formats.errors import KINDS, LARGEST_PAYLOAD, MOST_TAGS
from streamid.values.times import MINUTE, NEVER, SECOND, parse_time
from tests.formats.gateways import gateways
from tests.formats.plant import ARRIVAL, EIGHT, Plant
from tests.formats.test_cases import CASES, messages_of, plant_of

BERLIN = ZoneInfo("Europe/Berlin")
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=100)


def test_default_topics():
    plant = Plant(["a", "line/b", "value", "grade"])
    plant.send("streamid/tags/line/b", '{"value": 900.5, "time": "2027-01-02T08:00:00Z"}')
    plant.send("streamid/tags", '{"time": 1798876800, "a": 1, "value": 2, "unused": 3}')
    plant.send("streamid/tags", '[{"time": 1798876801, "grade": "CEM I"}, {"time": 1798876802, "a": null}]')
    assert plant.decoder.filters == ["streamid/tags/#"]
    assert plant.rows() == [
        ("line/b", EIGHT, 900.5, PLAIN),
        ("a", EIGHT, 1, PLAIN),
        ("value", EIGHT, 2, PLAIN),
        ("grade", EIGHT + SECOND, "CEM I", PLAIN),
        ("a", EIGHT + 2 * SECOND, None, PLAIN),
    ]
    assert not plant.problems


def test_a_status_that_says_bad_spoils_its_value():
    plant = Plant(["a"])
    for status in ("Bad", "running"):
        plant.send("streamid/tags/a", json.dumps({"value": 1, "status": status, "timeStamp": 1798876800}))
    assert plant.rows() == [("a", EIGHT, None, PLAIN), ("a", EIGHT, 1, PLAIN)]


@pytest.mark.parametrize(("replay", "expected"), [(False, []), (True, [("a", 1)])])
def test_replayed_rows_beside_a_source(replay, expected):
    plant = Plant(["a"], {"topic": "plant/{tag}"}, replay=replay)
    assert plant.send("streamid/tags", '{"a": 1}').values() == expected
    assert ("streamid/tags" in plant.decoder.filters) == replay


@pytest.mark.parametrize("bad", ["nan", "NaN", "-nan", "null", "Infinity", "-inf", "1e999", "3.4e38", "9" * 400])
def test_one_bad_number_spares_the_rest(bad):
    plant = Plant(["a", "b", "banana"]).send("streamid/tags", f'{{"a": {bad}, "b": 1, "banana": "finance"}}')
    plant.send("streamid/tags/a", bad).send("streamid/tags/a", f'{{"value": {bad}}}')
    assert plant.values() == [("a", None), ("b", 1), ("banana", "finance"), ("a", None), ("a", None)]


def test_numbers_as_text_and_switches():
    plant = Plant(["flow", "running"]).send("streamid/tags", '{"flow": "100.00", "running": true}')
    assert plant.values() == [("flow", 100), ("running", 1)]


@pytest.mark.parametrize(
    "payload", [b"\xef\xbb\xbf9.5", b"9.5\0", b" 9.5\r\n", b"+09.50", b'{"value":9.5,"u":"\xb0C"}']
)
def test_payloads_as_devices_write_them(payload):
    assert Plant(["a"]).send("streamid/tags/a", payload).values() == [("a", 9.5)]


@pytest.mark.parametrize("payload", ["", " ", "\0"])
def test_empty_payload_is_no_reading(payload):
    plant = Plant(["a"]).send("streamid/tags/a", payload)
    assert (plant.rows(), plant.problems) == ([], [])


@pytest.mark.parametrize(
    ("topic", "payload", "kind"),
    [
        ("streamid/tags/a", b"\xff", "encoding"),
        ("streamid/tags/a", b'{"value": ', "syntax"),
        ("streamid/tags/a", b'{"val": 1}', "shape"),
        ("streamid/tags/a", b"[1, 2]", "shape"),
        ("streamid/tags", b"900", "shape"),
        ("streamid/tags/a", b'{"value": 1, "time": "noon"}', "time"),
        ("streamid/tags/a", b'{"value": 1, "time": -5}', "time"),
        ("streamid/tags/a", b"1" * (LARGEST_PAYLOAD + 1), "too_large"),
        ("streamid/tags", b'{"' + b"x" * 2000 + b'": {"y": 1}}', "too_large"),
        ("streamid/tags", b"[" * 100_000, "too_deep"),
        ("streamid/tags", b'{"x":' * 40 + b"1" + b"}" * 40, "too_deep"),
        ("streamid/tags", b'{"x":[' + b"1," * MOST_TAGS + b"1]}", "too_many_tags"),
    ],
    ids=lambda part: str(part[:24]),
)
def test_malformed_message_then_a_good_one(topic, payload, kind):
    plant = Plant(["a"]).send(topic, payload).send("streamid/tags/a", "2")
    assert (plant.kinds, plant.values()) == ([kind], [("a", 2)])


def test_a_huge_envelope_is_not_read_again_for_each_record():
    envelope = {"timestamp": {str(key): 1 for key in range(20_000)}, **{str(key): 1 for key in range(20_000)}}
    plant = Plant(["a"], {"topic": "plant", "tag": "{field}"})
    assert plant.send("plant", json.dumps(envelope | {"values": [{"id": "a", "v": 1}] * 20_000})).kinds == ["time"]


def test_good_rows_are_kept_beside_a_bad_one():
    plant = Plant(["a"]).send("streamid/tags", '[{"time": "?", "a": 1}, 7, {"time": 1798876800, "a": 2}]')
    assert (len(plant.problems), plant.values()) == (1, [("a", 2)])


def test_retained_reading_has_an_unknown_age_only_without_a_stamp():
    plant = Plant(["a"]).send("streamid/tags/a", "1", retained=True)
    plant.send("streamid/tags/a", '{"value": 2, "time": 1798876800}', retained=True)
    assert plant.rows() == [("a", ARRIVAL, 1, UNKNOWN_AGE), ("a", EIGHT, 2, PLAIN)]


@pytest.mark.parametrize(
    ("flag", "value"),
    [(True, 1), (192, 1), ("192", 1), ("GOOD", 1), (None, 1), (False, None), (0, None), (64, None), ("Bad", None)],
)
def test_quality_flags(flag, value):
    plant = Plant(["a"]).send("streamid/tags/a", json.dumps({"value": 1, "quality": flag}))
    plant.send("streamid/tags/a", json.dumps({"value": {"value": 1, "quality": flag}}))
    assert plant.values() == [("a", value)] * 2


def test_a_field_called_quality_spoils_its_row_only_if_it_says_bad():
    plant = Plant(["a"]).send("streamid/tags", '[{"a": 1, "quality": 5.3}, {"a": 2, "quality": "bad"}]')
    assert plant.values() == [("a", 1), ("a", None)]


def test_inputs_may_have_names_that_gateways_use_for_other_things():
    row = {"Messages": 1.0, "values": 2.0, "StatusCode": 3.0, "name": 4.0, "value": 5.0, "q": 0.0, "quality": 0.0}
    assert Plant(row).send("streamid/tags", json.dumps({"time": 1798876800} | row)).values() == list(row.items())


def test_value_under_another_key_is_named_by_its_topic():
    plant = Plant(["a"], {"topic": "plant/{tag}", "value_at": "pv"})
    assert plant.send("plant/a", '{"name": "Separator", "pv": 9}').values() == [("a", 9)]


def test_an_unused_topic_can_still_bring_a_gateway_message():
    plant = Plant(["a"], {"topic": "plant/{tag}"})
    plant.decoder.decode_all([b"plant/x"] * 3, [b"1", b"2", b'{"values": [{"id": "a", "v": 3}]}'], ARRIVAL)
    assert plant.values() == [("a", 3)]


def test_local_stamp_needs_the_timezone():
    plant = Plant(["a"]).send("streamid/tags", '{"time": "2027-01-02T08:00:00", "a": 1}')
    assert not plant.rows()
    assert "`timezone`" in str(plant.problems[0])


@pytest.mark.parametrize("utc", ["2026-10-25T00:30:00Z", "2026-10-25T01:30:00Z"])
def test_arrival_settles_the_repeated_hour(utc):
    time = parse_time(utc, None)
    plant = Plant(["a"], zone=BERLIN)
    plant.send("streamid/tags", '{"time": "2026-10-25T02:30:00", "a": 1}', arrival=time + SECOND)
    assert plant.rows()[0][1] == time


def test_under_the_data_clock_arrival_stamps_nothing():
    plant = Plant(["a"], {"topic": "p/{tag}"}, {"topic": "q/{tag}", "ignore_stamps": True}, zone=BERLIN, replay=True)
    plant.decoder.decode_all([b"p/a"] * 3, [b"1", b"2", b'{"value": 3}'], ARRIVAL)
    plant.send("q/a", '{"value": 4, "time": 1798876800}')
    assert [row[1] for row in plant.rows()] == [NEVER] * 4
    first = parse_time("2026-10-25T00:30:00Z", None)
    plant.send("streamid/tags", '{"time": "2026-10-25T02:30:00", "a": 1}', arrival=first + 60 * MINUTE)
    assert plant.rows()[0][1] == first


def test_a_group_subscribes_to_its_own_tags():
    sources = {"topic": "p/{tag}", "rename": {"x": "a"}}, {"topic": "p/door/#", "format": "influx"}
    plant = Plant(["a", "fan.rpm", "door/b", "no#topic"], *sources, replay=True)
    assert plant.decoder.narrow_filters() == ["streamid/tags", "p/door/#", "p/a", "p/fan", "p/fan.rpm", "p/x"]


def test_order_settles_the_repeated_hour_in_old_data():
    clock = ["01:50", "02:10", "02:30", "02:50", "02:10", "02:30", "02:50", "03:10"]
    rows = [{"time": f"2026-10-25T{stamp}:00", "a": 1} for stamp in clock]
    times = [row[1] for row in Plant(["a"], zone=BERLIN).send("streamid/tags", json.dumps(rows)).rows()]
    assert times == [parse_time("2026-10-24T23:50:00Z", None) + 20 * MINUTE * step for step in range(8)]


@pytest.mark.parametrize(
    ("source", "topic", "payload"),
    [
        ({"topic": "plant/{tag}"}, "plant/%d", b'{"x%d": 1}'),
        ({"topic": "plant/#", "format": "influx"}, "plant/%d", b"m,id=%d x%d=1"),
        ({"topic": "spBv1.0/#", "format": "sparkplug"}, "spBv1.0/g/NDATA/%d", b"\x18\x01"),
    ],
)
def test_unknown_topics_grow_nothing(source, topic, payload):
    plant = Plant(["a"], source)

    def flood(numbers):
        for number in numbers:
            plant.send(topic % number, payload.replace(b"%d", b"%d" % number)).problems.clear()
            plant.decoder.take_requests()

    tracemalloc.start()
    flood(range(10_000, 14_500))  # fills every cache
    gc.collect()
    before, _ = tracemalloc.get_traced_memory()
    flood(range(14_500, 19_000))
    gc.collect()
    grown = tracemalloc.get_traced_memory()[0] - before
    tracemalloc.stop()
    assert grown < 50_000  # the JSON parser keeps a few hundred keys


def test_two_devices_that_write_one_tag_are_not_mixed():
    plant = Plant(["sep"], {"topic": "plant", "format": "influx"})
    plant.send("plant", "mill,id=1 sep=900\nmill,id=2 sep=700\nmill,id=1 sep=901\nmill,id=2 sep=701")
    assert plant.values()[2:] == [("sep", None)] * 2
    assert plant.kinds == ["ambiguous"]
    assert "plant id=1 measurement=mill" in str(plant.problems[0])
    assert plant.send("plant", "mill,id=2 sep=702", arrival=ARRIVAL + 11 * MINUTE).values() == [("sep", 702)]


def test_a_handover_or_a_declared_merge_is_no_clash():
    plant = Plant(["sep"], {"topic": "+/{tag}"}).send("old/sep", "1").send("new/sep", "2").send("new/sep", "3")
    merged = (
        Plant(["sep"], {"topic": "+/{tag}", "tag": "{tag}"}).send("a/sep", "1").send("b/sep", "2").send("a/sep", "3")
    )
    assert plant.values() == merged.values() == [("sep", 1), ("sep", 2), ("sep", 3)]


@pytest.mark.parametrize("name", gateways())
@settings(seeded, max_examples=20)
@given(st.lists(st.floats(-1e29, 1e29), min_size=1, max_size=5))
def test_every_format_keeps_numbers_and_stamps_exactly(name, numbers):
    source, gateway = gateways()[name]
    plant = Plant(["a"], source)
    for step, number in enumerate(numbers):
        for message in gateway(EIGHT + 1000 * step, {"a": number}):
            plant.send(*message)
    assert [row[1:3] for row in plant.rows()] == [(EIGHT + 1000 * step, number) for step, number in enumerate(numbers)]


@seeded
@given(st.from_regex(r"-?[1-9]\.[0-9]{15,40}(e-?[12]?[0-7])?", fullmatch=True))
def test_long_decimals_round_correctly(text):
    plant = Plant(["a"]).send("streamid/tags/a", text)
    plant.decoder.decode_all([b"streamid/tags/a"], [text.encode()], ARRIVAL)
    assert plant.values() == [("a", float(text))] * 2


KEYS = "a sep value Value time timestamp ts values tags fields metrics Messages Payload id v q t name errors Status"
MORE_KEYS = "UaType Type NodeId DisplayName vals val qc records metadata success status device a_ts a_quality a_unit"
scalars = (
    st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from(["a", "sep", "", "good", "2027-01-02"])
)
keys = st.sampled_from([*KEYS.split(), "quality", "node", "tagName", "unit", "Body", "Code", *MORE_KEYS.split()])
documents = st.recursive(
    scalars, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner), max_leaves=8
)
json_payloads = documents.map(lambda document: json.dumps(document).encode())


@seeded
@given(st.lists(st.binary(max_size=40) | json_payloads, max_size=5))
def test_any_payload_raises_only_malformed(payloads):
    for source, _ in gateways().values():
        plant = Plant(["a", "sep", "a.a"], source)
        for topic, payload in product(["plant/mill", "plant/mill/a", "spBv1.0/plant/DBIRTH/edge/mill"], payloads):
            plant.send(topic, payload)
        assert set(plant.kinds) <= set(KINDS)
        assert all(isinstance(value, str) or abs(value or 0) < 1e30 for _, value in plant.values())


@settings(seeded, max_examples=200)
@given(st.sampled_from(CASES), st.integers(0, 400), st.integers(0, 8), st.binary(max_size=3) | json_payloads)
def test_damaged_gateway_messages_raise_only_malformed(folder, start, length, patch):
    plant = plant_of(folder)
    for topic, payload, retained in messages_of(folder):
        cut = start % (len(payload) + 1)
        plant.send(topic, payload[:cut] + patch + payload[cut + length :], retained)
    assert set(plant.kinds) <= set(KINDS)


stamps = st.sampled_from(
    [0, 1798876800, 1798876800.5, "1798876801000", "2027-01-02T08:00:00Z", "2026-10-25T02:30", "?"]
)
lone = st.fixed_dictionaries(
    {"value": st.floats() | st.integers() | scalars},
    optional={"time": stamps | st.none(), "ts": stamps, "quality": st.sampled_from(["good", "bad", 192, 0])},
)


@seeded
@given(
    st.lists(
        st.tuples(st.sampled_from([b"p/x/a", b"p/x/a", b"p/y/a", b"p/x/b", b"p/x/c", b"p/x/d", b"q"]), lone | scalars),
        max_size=12,
    ),
    st.sampled_from([{}, {"ignore_stamps": True}, {"tag": "{tag}"}, {"good": [0]}, {"rename": {"b": "a"}}]),
)
def test_a_batch_reads_as_its_messages_would(messages, options):
    together, singly = (Plant(["a", "b", "d.ts"], {"topic": "p/+/{tag}"} | options, zone=BERLIN) for _ in range(2))
    topics, payloads = [topic for topic, _ in messages], [json.dumps(document).encode() for _, document in messages]
    problems = together.decoder.decode_all(topics, payloads, ARRIVAL)
    for topic, payload in zip(topics, payloads, strict=True):
        singly.send(topic.decode(), payload)
    assert (together.rows(), [problem.kind for _, problem in problems]) == (singly.rows(), singly.kinds)


def test_stamps_within_one_second_read_as_they_would_singly():
    clocks = "00.5Z 00.25Z 00.1234567Z 00Z 00.5+01:00 00.xZ 00.75Z 01.75Z 01,5Z 00.999999Z".split()
    payloads = [json.dumps({"value": 1, "time": f"2027-01-02T08:00:{clock}"}).encode() for clock in clocks]
    together, singly = (Plant(["a"], {"topic": "p/{tag}"}) for _ in range(2))
    together.decoder.decode_all([b"p/a"] * len(payloads), payloads, ARRIVAL)
    for payload in payloads:
        singly.send("p/a", payload)
    assert together.rows() == singly.rows()


@seeded
@given(st.lists(st.from_regex(r"([ab+]/){0,2}[ab+#]", fullmatch=True), max_size=4))
def test_each_wanted_topic_matches_exactly_one_filter(filters):
    subscribed = disjoint(filters)
    for levels in (levels for depth in (1, 2, 3) for levels in product("abc", repeat=depth)):
        matches = [sum(topic_matches_sub(one, "/".join(levels)) for one in some) for some in (filters, subscribed)]
        assert min(matches[0], 1) <= matches[1] <= 1


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ({"source": [{"topic": "a/#/b"}]}, "whole level"),
        ({"source": [{"topic": "a/x{tag}"}]}, "whole level"),
        ({"source": [{"topic": "a", "format": "xml"}]}, "'xml' is not"),
        ({"source": [{"topic": "a", "format": "influx", "time_at": "t"}]}, "`time_at` has no use"),
        ({"source": [{"topic": "plant/#", "format": "sparkplug"}]}, "spBv1.0/GROUP/#"),
        ({"source": [{"topic": "spBv1.0/#"}]}, 'format = "sparkplug"'),
        ({"publish": {"bare_topic": "plc/value"}}, "{model} and {output}"),
        ({"publish": {"sparkplug_node": "n"}}, "needs `sparkplug_group`"),
    ],
)
def test_config_mistakes_name_their_cause(table, cause):
    with pytest.raises(InputError) as raised:
        build_config(table | {"model": {"m": {"inputs": ["a"], "outputs": ["y"]}}})
    assert cause in str(raised.value)
