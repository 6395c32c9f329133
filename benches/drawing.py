"""What the figures of the manual share."""

import io
from pathlib import Path

from matplotlib.figure import Figure
from PIL import Image

FOLDER = Path(__file__).parents[1] / "docs/figures"


def save(figure: Figure, name: str) -> None:
    """As a PNG with a palette, which is a third of the size."""
    for axes in figure.axes:
        axes.grid(alpha=0.25)
    figure.savefig(pixels := io.BytesIO(), format="png", dpi=100)
    image = Image.open(pixels).convert("RGB").quantize(128, Image.Quantize.FASTOCTREE)
    image.save(FOLDER / f"{name}.png", optimize=True)
    print(f"Drew docs/figures/{name}.png", flush=True)
