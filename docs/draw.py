"""Redraw the manual's pictures from the examples: `make pictures`."""

import io
import runpy
from pathlib import Path

import matplotlib.pyplot as plt
from PIL import Image

DOCS = Path(__file__).parent
SHOWN = ["02_outlier", "04_penalty_and_budget", "06_tuning", "07_other_tasks"]

plt.switch_backend("agg")
plt.show = lambda: None
for example in SHOWN:
    runpy.run_path(str(DOCS.parent / "examples" / f"{example}.py"))
    plt.figure(1).savefig(drawn := io.BytesIO(), dpi=110)
    # A palette makes the file about a third of the size.
    image = (
        Image.open(drawn).convert("RGB").quantize(128, Image.Quantize.MAXCOVERAGE, kmeans=2, dither=Image.Dither.NONE)
    )
    image.save(DOCS / "images" / f"{example[3:]}.png", optimize=True)
    plt.close("all")
