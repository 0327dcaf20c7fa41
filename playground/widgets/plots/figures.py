"""Matplotlib figures as PNG, untouched by pyplot's state and the notebook's own style."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import matplotlib.style
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from playground.widgets.bundles import MimeBundle
from playground.widgets.palette import INK, PAPER
from playground.widgets.png import png_bundle

# With 72 CSS pixels to the inch, font sizes and line widths in points are CSS pixels too.
_PIXELS_PER_INCH = 72
_OVERSAMPLING = 2


@contextmanager
def house_style() -> Iterator[None]:
    """Build and render figures inside this."""
    settings = {"font.size": 12, "text.color": INK, "text.parse_math": False, "hatch.linewidth": 0.8}
    with matplotlib.style.context(["default", settings]), warnings.catch_warnings():
        # A name in a script that the font lacks is drawn as boxes, which is warning enough.
        warnings.filterwarnings("ignore", message="Glyph .* missing from")
        yield


class Picture(Figure):
    """A figure that a notebook shows even if pyplot was never imported. Its label describes it."""

    def _repr_mimebundle_(self: Figure, **_: object) -> MimeBundle:
        with house_style():
            pixels, size = FigureCanvasAgg(self).print_to_buffer()  # type: ignore[no-untyped-call]
        image = Image.frombytes("RGBA", size, pixels).convert("RGB")
        return png_bundle(image, round(self.get_figwidth() * _PIXELS_PER_INCH), str(self.get_label()))


def new_figure(width: float, height: float) -> Figure:
    """A figure of that many CSS pixels. It is opaque, so that it reads on a dark page too."""
    size = (width / _PIXELS_PER_INCH, height / _PIXELS_PER_INCH)
    return Picture(figsize=size, dpi=_PIXELS_PER_INCH * _OVERSAMPLING, facecolor=PAPER)
