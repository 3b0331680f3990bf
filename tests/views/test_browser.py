"""The page and the report in headless Chromium. The `page` fixture fails a test on any error in the console."""

import pytest

from streamid.offline.backtest import run_backtest
from streamid.offline.report import write_report
from streamid.offline.tables import History
from tests import bench
from tests.bench import Plant, stamp
from tests.rig import until
from tests.views.site import FEED, MODEL, OUTPUT, SAMPLE, UNIT, Site, hostile_history, readings_of

TREND = "document.querySelector('.trend')"
X_RANGE = f"{TREND}.layout.xaxis.range"


def trace(name):
    return f"{TREND}.data?.find((trace) => trace.name === '{name}')"


def drag_across_trend(page):
    area = page.locator(".trend .nsewdrag").first
    area.scroll_into_view_if_needed()
    box = area.bounding_box()
    page.mouse.move(box["x"] + 0.4 * box["width"], box["y"] + 100)
    page.mouse.down()
    page.mouse.move(box["x"] + 0.6 * box["width"], box["y"] + 102, steps=3)
    page.mouse.up()


def wait_for(page, condition):
    """Playwright's own wait for a function needs eval, which the policy forbids."""
    until(lambda: page.evaluate(f"() => Boolean({condition})"), 60, condition)


def assert_names_stay_text(page):
    wait_for(page, trace("suspect"))
    page.locator(".trend").scroll_into_view_if_needed()
    assert page.locator(".trend .ytitle").text_content() == UNIT
    assert OUTPUT in page.locator("main").inner_text()
    assert FEED in page.locator(".gains").inner_text()
    box = page.locator(".trend .subplot.xy .point").last.bounding_box()
    page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
    label = page.locator(".trend .hovertext").text_content()
    assert f"2026-03-02 13:05:00 {SAMPLE}Lab: 500 {UNIT}, suspect" in label  # tick 455, in India
    assert page.locator("img, svg a, main script").count() == 0


def assert_fits_a_phone(page):
    page.set_viewport_size({"width": 360, "height": 740})
    wait_for(page, f"document.documentElement.scrollWidth <= 360 && {TREND}._fullLayout.width < 360")


def test_the_page_shows_an_output_in_the_plants_time_with_its_names_as_text(page, hostile):
    page.goto(hostile.web.address)
    assert_names_stay_text(page)
    assert page.locator("#clock").inner_text() == "Data clock: 2026-03-02 13:49:00, Asia/Kolkata"
    line = page.locator("a.line").inner_text()
    assert all(part in line for part in (MODEL, UNIT, "good", "9 min ago"))
    assert SAMPLE in page.locator("#receipts").inner_text()
    assert FEED in page.locator("#moves").inner_text()
    assert page.evaluate(f"{trace('corrected')}.x") == ["2026-03-02 12:10:00.000"]
    assert "broker is not connected" in page.locator("#alarm").inner_text()
    assert_fits_a_phone(page)

    there_and_back = (
        "(time) => [new Zone('Europe/Berlin')].flatMap((zone) => [zone.wall(time), zone.utc(zone.wall(time))])"
    )
    for time, wall in (("2026-03-29T00:59:00.000Z", "01:59"), ("2026-03-29T01:00:00.000Z", "03:00")):
        assert page.evaluate(there_and_back, time) == [f"2026-03-29 {wall}:00.000", time]


def test_the_page_follows_a_real_daemon_keeps_the_zoom_and_says_when_it_is_gone(page, rig):
    daemon = rig.daemon(rig.config('clock = "data"\n' + bench.MODEL)).start()
    plant = Plant(100)

    def play(first, last):
        for tick in range(first, last):
            values = {tag: column[tick] for tag, column in plant.sensors.items()}
            rig.peer.publish("streamid/tags", {"time": stamp(tick), **values})
            if tick % 10 == 5:
                lab = {"sample_id": f"S{tick}", "sampled_at": stamp(tick), "values": {"y": plant.y[tick]}}
                rig.peer.publish("streamid/m/lab", lab | {"reported_at": stamp(tick + 1)})
        page.locator("#clock", has_text=stamp(last - 1)[11:19]).wait_for()

    page.goto(f"http://127.0.0.1:{daemon.port}/")
    page.locator(".trend[data-notice^='No forecast and no lab result']").wait_for()
    assert "no forecast has been issued yet" in page.locator("a.line").inner_text()
    assert page.locator("#alarm").is_hidden()

    play(0, 60)
    wait_for(page, f"{trace('learned')}?.x.length === 6")
    whole = page.evaluate(X_RANGE)
    drag_across_trend(page)
    zoomed = page.evaluate(X_RANGE)
    assert whole[0] < zoomed[0] < zoomed[1] < whole[1]
    play(60, 100)
    page.locator("#receipts", has_text="S95").wait_for()
    assert page.evaluate(X_RANGE) == zoomed
    page.get_by_role("button", name="Back to now").click()
    wait_for(page, f"{X_RANGE}[1].startsWith('2026-03-02 01:39')")
    assert page.complaints == []

    daemon.stop()
    page.locator("#alarm", has_text="streamid is unreachable").wait_for()
    assert set(page.locator(".line .badge, #facts .badge").all_inner_texts()) == {"unknown"}
    assert all("Failed to load resource" in complaint for complaint in page.complaints)  # the browser's own words
    page.complaints.clear()
    page.close()


def test_an_output_is_found_among_200_models(page, tmp_path):
    text = "".join(bench.MODEL.replace("model.m", f"model.unit{number}") for number in range(200))
    with Site(tmp_path, text) as site:
        site.feed(Plant().rows(0, 3))
        page.goto(site.web.address)
        page.locator("#name", has_text="unit0 / y").wait_for()
        assert page.locator("a.line").count() == 200
        page.locator("#filter").fill("UNIT137")
        page.locator("a.line").click()
        page.locator("#name", has_text="unit137 / y").wait_for()
        page.close()


@pytest.fixture
def report(tmp_path, hostile):
    def write(rows, labs, notes=(), config=hostile.config):
        history = History(readings_of(rows, config.subscribed_tags), labs, list(notes))
        write_report(run_backtest(config, history), tmp_path / "report.html")
        return (tmp_path / "report.html").as_uri()

    return write


def test_the_report_stands_alone_and_opens_with_its_answer(page, report):
    rows, labs = hostile_history()
    rows = [row for row in rows if not (row[0] == "power" and bench.at(200) < row[1] < bench.at(260))]
    address, requests = report(rows, sorted(labs, key=lambda lab: lab.reported_at), [FEED]), []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(address)
    assert page.locator("main").inner_text().split("\n\n")[:1] == ["Is this worth deploying?"]
    assert page.locator("h1").inner_text() == "Yes."
    assert page.locator("h2").all_inner_texts() == ["Scores", "Learning curve", "What was wrong with the data", OUTPUT]
    assert all(part in page.locator("#data").inner_text() for part in (FEED, "power is stale", "suspect: too far"))
    assert "02 Mar 2026 05:30 to 02 Mar 2026 13:48, Asia/Kolkata" in page.locator("header").inner_text()
    assert_names_stay_text(page)
    whole = page.evaluate(X_RANGE)
    drag_across_trend(page)
    wait_for(page, f"{trace('learned')}.x.length < 15")
    page.locator(".trend .nsewdrag").first.dblclick()
    wait_for(page, f"{trace('learned')}.x.length > 40")
    assert page.evaluate(X_RANGE) == whole
    page.get_by_role("button", name="Latest results").click()
    assert whole[0] < page.evaluate(X_RANGE)[0] < page.evaluate(X_RANGE)[1] == whole[1]
    assert_fits_a_phone(page)
    assert requests == [address]


def test_grades_and_a_baseline_are_scored_on_both(page, report, tmp_path):
    plant, grades = Plant(300), ["<u>CEM I", "CEM II"]
    plant.sensors["grade"] = [grades[tick // 75 % 2] for tick in range(300)]
    text = bench.MODEL.replace('"power"', '"power", "grade"')
    text += 'output.y = { baseline = "2 * feed - 150", repeatability = 0.3, spec."CEM II" = [45, 55] }'
    with Site(tmp_path, text) as site:
        site.feed(plant.rows(), plant.labs())
        page.goto(site.web.address)
        page.locator("#grades", has_text=grades[0]).wait_for()
        assert all(part in page.locator("#facts").inner_text() for part in ("the baseline's", "45 to 55"))
        assert "CEM II" in page.locator("#inputs").inner_text()
        page.goto(report(plant.rows(), plant.labs(), config=site.config))
    assert page.locator("#scores .grade .name").all_inner_texts() == grades
    assert all(part in page.locator("#scores").inner_text() for part in ("Baseline", "repeatability"))
    assert "your baseline with a bias update" in page.locator("#verdict").inner_text()


def test_a_report_without_a_lab_or_a_tick_says_so(page, report):
    page.goto(report(hostile_history()[0][:3], []))
    assert page.locator("h1").inner_text() == "It is too early to tell."
    page.locator(".trend[data-notice^='No forecast and no lab result']").wait_for()
