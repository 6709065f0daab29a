from datetime import UTC, datetime, timedelta
from xml.etree import ElementTree

import pytest

from coverwatch.evaluation.course import Point
from coverwatch.schema.messages import Alert
from coverwatch.web.axes import time_ticks
from coverwatch.web.charts import Frame, coverage_chart, set_size_chart


def day(number):
    return datetime(2031, 3, 1, tzinfo=UTC) + timedelta(number)


def alert(status, time, incident):
    names = {"id": "a", "incident": incident, "site": "x", "message": "<script>", "stays": 1}
    return Alert(**names, kind="coverage_gap", status=status, time=time, since=time)


def corners(shape):
    return [tuple(map(float, pair.split(","))) for pair in shape.get("points").split()]


def test_values_and_times_land_where_the_axes_say():
    points = [Point(day(0), day(4), 0.9, 9, (0.8, 1)), Point(day(4), day(8), 0.6, 9, (0.6, 0.7))]
    alerts = [alert("firing", day(5), "1"), alert("resolved", day(6), "1"), alert("firing", day(7), "2")]
    frame = Frame(day(0), day(8), [(day(4), "<b>")])
    svg = ElementTree.fromstring(coverage_chart('"x"', points, 0.9, frame, alerts))
    labels = {text.text: (float(text.get("x")), float(text.get("y")) - 4) for text in svg.iter("text")}

    def at(date, level):
        return pytest.approx((labels[date][0], labels[level][1]))

    before, after = map(corners, svg.findall("polyline[@class='line']"))
    assert before == [at("1 Mar", "90%"), at("3 Mar", "90%"), at("5 Mar", "90%")]
    assert after[0] == at("5 Mar", "60%")
    band = corners(svg.find("polygon"))
    assert (band[0], band[-1]) == (at("1 Mar", "100%"), at("1 Mar", "80%"))
    assert float(svg.find("path[@class='target']").get("d").split()[1].split("H")[0]) == before[0][1]
    (lane,) = svg.findall("g[@class='incident']")
    assert [float(circle.get("cx")) for circle in lane.iter("circle")] == [labels["7 Mar"][0]]
    assert [title.text for title in lane.iter("title")] == ["<script>"] * 2
    assert svg.get("aria-label") == '"x"'


def test_a_chart_of_nothing_says_so():
    assert "no data yet" in set_size_chart("Sizes", [], Frame(day(0), day(0)))


@pytest.mark.parametrize("days", [0.2, 1, 3, 30, 100, 400, 3_000, 40_000])
@pytest.mark.parametrize("most", [4, 13])
def test_any_span_gets_a_few_ticks_inside_it(days, most):
    start, end = day(0.3), day(0.3 + days)
    times = [time for time, _ in time_ticks(start, end, most)]
    assert 1 <= len(times) <= most + 1
    assert start <= times[0] <= times[-1] <= end
