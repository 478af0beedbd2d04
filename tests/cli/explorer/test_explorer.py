import json
import re
import shutil
from contextlib import closing
from http.client import HTTPConnection
from threading import Thread

import numpy as np
import pytest
from numpy.testing import assert_allclose

from widemargin.cli.explorer.server import MOST_BYTES, ExplorerServer

QUESTION = {"points": [[-1, 0, 0], [2, 0, 1]], "kernel": "linear", "slack": "C", "C": 100, "budget": 1, "gamma": 1}


@pytest.fixture(scope="module")
def server():
    with ExplorerServer(0) as server:
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def send(server, method, path, body=None, **headers):
    with closing(HTTPConnection(*server.server_address)) as connection:
        connection.request(method, path, body, {name.replace("_", "-"): value for name, value in headers.items()})
        reply = connection.getresponse()
        return reply.status, reply.read()


def fit(server, status=200, **changes):
    found, body = send(server, "POST", "/fit", json.dumps(QUESTION | changes))
    assert found == status
    return json.loads(body)


def across(path):
    return np.array(re.findall(r"[-\d.]+", path), dtype=float)[::2]


@pytest.mark.parametrize(("slack", "margin"), [("C", 1.5), ("none", 1.5), ("budget", 3)])
def test_two_points_have_the_margin_that_geometry_gives(server, slack, margin):
    reply = fit(server, slack=slack)
    assert float(reply["figures"]["margin"]) == margin
    assert_allclose(across(reply["paths"]["boundary"]), 0.5)
    assert_allclose(np.abs(across(reply["paths"]["edges"]) - 0.5), margin)


def test_a_missing_model_is_explained(server):
    crossed = fit(server, slack="none", points=[[-1, 0, 0], [0, 0, 1], [1, 0, 0]])
    assert "separates" in crossed["problem"]
    assert crossed["ringed"] == [0, 1, 2]
    assert "budget" in fit(server, slack="budget", budget=50)["problem"]
    assert "each class" in fit(server, points=[])["problem"]


@pytest.mark.parametrize(
    "change",
    [
        {"points": [[0, 0, 0]] * 501},
        {"points": [[9, 0, 0]]},
        {"points": [[float("nan"), 0, 0]]},
        {"points": [[0, 0, 2]]},
        {"points": [["0", 0, 0]]},
        {"points": None},
        {"kernel": ["linear"]},
        {"C": 1e300},
        {"gamma": None},
    ],
)
def test_input_is_bounded(server, change):
    assert fit(server, 400, **change)["problem"].startswith(f"{next(iter(change))} must be")


def test_malformed_requests_are_refused(server):
    assert send(server, "POST", "/fit", Content_Length=str(MOST_BYTES + 1))[0] == 413
    assert send(server, "POST", "/fit", Content_Length="-1")[0] == 413
    for body in "", "[]", "[" * 50_000:
        assert send(server, "POST", "/fit", body)[0] == 400
    assert send(server, "GET", "/../explore.py")[0] == 404


def test_only_its_own_page_on_this_computer_is_answered(server):
    host, port = server.server_address
    assert host == "127.0.0.1"
    assert send(server, "GET", "/", Host=f"localhost:{port}")[0] == 200
    assert send(server, "GET", "/", Host=f"other.invalid:{port}")[0] == 403
    for origin in "http://other.invalid", "null", f"http://127.0.0.1:{port + 1}":
        assert send(server, "POST", "/fit", Origin=origin)[0] == 403


def test_a_busy_port_is_named(server):
    with pytest.raises(ValueError, match="Choose another --port"):
        ExplorerServer(server.server_address[1])


def test_in_chromium_the_margin_follows_points_and_settings(server):
    if (chromium := shutil.which("chromium") or shutil.which("chromium-browser")) is None:
        pytest.skip("needs Chromium")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        page, faults, fetched = playwright.chromium.launch(executable_path=chromium).new_page(), [], []
        page.set_default_timeout(120_000)  # The first fit may have to compile the solver.
        page.on("console", lambda message: faults.append(message.text))
        page.on("pageerror", lambda error: faults.append(error.message))
        page.on("request", lambda request: fetched.append(request.url))

        def shown(name):
            page.wait_for_selector("#page[aria-busy=false]")
            return page.text_content(f"#{name}")

        def at(x, y):
            box = page.locator("#page").bounding_box()
            return box["x"] + box["width"] * (x + 4) / 8, box["y"] + box["height"] * (3 - y) / 6

        def drag(start, end):
            page.mouse.move(*at(*start))
            page.mouse.down()
            page.mouse.move(*at(*end), steps=3)
            page.mouse.up()

        page.goto(server.address)
        assert shown("support").endswith("of 33")
        page.click("text=empty")
        page.mouse.click(*at(-2, 0))
        assert "each class" in shown("problem")
        page.get_by_label("triangle").check()
        page.mouse.click(*at(2, 0))
        assert float(shown("margin")) == pytest.approx(2, abs=0.02)
        page.mouse.click(*at(0, 0))
        assert float(shown("margin")) == pytest.approx(1, abs=0.02)
        assert_allclose(across(page.get_attribute("#boundary", "d")), -1, atol=0.02)
        assert page.locator(".ringed").count() == 2

        page.fill("[name=C]", "-1")  # With C = 0.1 both multipliers are at their bound, so ‖w‖ = 0.1 × 2.
        assert float(shown("margin")) == pytest.approx(5, abs=0.1)
        page.get_by_label("none").check()
        drag((0, 0), (1, 0))
        assert float(shown("margin")) == pytest.approx(1.5, abs=0.02)
        drag((1, 0), (4.2, 0))
        assert shown("support") == "2 of 2"

        page.click("text=rings")
        assert shown("wrong") == "0"
        page.get_by_label("linear").check()
        assert "separates" in shown("problem")
    assert faults == []
    assert all(url.startswith(server.address) for url in fetched)
