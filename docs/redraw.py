"""Redraw the manual's images, by running the code of the gallery.

The figures that a block of code opens become the images that follow it, in order. The other pages
show the same images. That of a report is a screenshot, so its block opens no figure.
"""

import contextlib
import io
import re
import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
from matplotlib.figure import Figure
from PIL import Image

DOCS = Path(__file__).resolve().parent
CODE_AND_PROSE = re.compile(r"^```python\n(.*?)^```(.*?)(?=^```python|\Z)", re.M | re.S)
IMAGE = re.compile(r"!\[.*?\]\((.*?)\)")


def save(figure: Figure, path: Path) -> None:
    """Write a PNG with a palette, which takes about a third of the bytes."""
    drawn = io.BytesIO()
    figure.savefig(drawn, format="png", dpi=100)
    image = Image.open(drawn).convert("RGB")
    image.quantize(128, Image.Quantize.MAXCOVERAGE).save(path, optimize=True)


def main() -> None:
    plt.switch_backend("agg")
    namespace = {"__name__": "__main__"}
    for code, prose in CODE_AND_PROSE.findall((DOCS / "gallery.md").read_text(encoding="utf-8")):
        exec(code, namespace)
        if numbers := plt.get_fignums():
            for number, name in zip(numbers, IMAGE.findall(prose), strict=True):
                save(plt.figure(number), DOCS / name)
        plt.close("all")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        main()
