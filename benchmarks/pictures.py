"""Time the pictures on 100,000 rows, and the explorer in Chromium."""

import argparse
import io
import shutil
import statistics
import time
from threading import Thread

from matplotlib.figure import Figure
from sklearn.datasets import make_classification, make_moons

from widemargin import SVC, LinearSVC, plot
from widemargin.cli.explorer.fits import warm_up
from widemargin.cli.explorer.server import ExplorerServer

# Milliseconds from moving a slider until the frame that shows the answer has been painted.
_MOVE = """([name, value]) => new Promise((resolve) => {
  const page = document.getElementById("page"), slider = document.querySelector(`[name=${name}]`);
  const started = performance.now();
  const watcher = new MutationObserver(() => {
    if (page.ariaBusy === "true") return;
    watcher.disconnect();
    requestAnimationFrame(() => setTimeout(() => resolve(performance.now() - started)));
  });
  watcher.observe(page, { attributes: true });
  slider.value = value;
  slider.dispatchEvent(new Event("input", { bubbles: true }));
})"""
_POSITIONS = {"C": range(-3, 5), "budget": (0.45, 0.55, 0.7, 0.9)}


def time_pictures() -> None:
    cases = {
        "SVC, 2 features": (SVC(), *make_moons(100_000, noise=0.25, random_state=0)),
        "LinearSVC, 50 features": (LinearSVC(), *make_classification(100_000, 50, random_state=0)),
    }
    for name, (model, X, y) in cases.items():
        plot.boundary(model.fit(X, y), X[:9], y[:9], ax=Figure().add_subplot())  # Loads the compiled code.
        for draw in plot.boundary, plot.margins, plot.projections:
            started, figure = time.perf_counter(), Figure(layout="constrained")
            draw(model, X, y, ax=figure.add_subplot())
            figure.savefig(io.BytesIO())
            print(f"{name}: {draw.__name__} {time.perf_counter() - started:.2f} s")


def time_explorer(chromium: str) -> None:
    from playwright.sync_api import sync_playwright

    warm_up()
    with ExplorerServer(0) as server, sync_playwright() as playwright:
        Thread(target=server.serve_forever, daemon=True).start()
        page, times = playwright.chromium.launch(executable_path=chromium).new_page(), []
        page.goto(server.address)
        page.click("text=overlap")
        for kernel in "linear", "poly", "rbf":
            for slider, positions in _POSITIONS.items():
                page.check(f"[value={kernel}]")
                page.check(f"[value={slider}]")
                page.wait_for_selector("#page[aria-busy=false]")
                times += [page.evaluate(_MOVE, [slider, position]) for position in positions]
        server.shutdown()
    median = statistics.median(times)
    print(f"explorer, {len(times)} refits of 200 points: median {median:.0f} ms, worst {max(times):.0f} ms")


if __name__ == "__main__":
    argparse.ArgumentParser(description=__doc__).parse_args()
    time_pictures()
    if browser := shutil.which("chromium"):
        time_explorer(browser)
