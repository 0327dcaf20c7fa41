"""Matplotlib figures as PNG, untouched by pyplot's state and the notebook's own style."""

from __future__ import annotations

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import matplotlib.style
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from playground.widgets.bundles import MimeBundle, png_bundle
from playground.widgets.palette import INK, PAPER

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
            return figure_bundle(self, str(self.get_label()))


def new_figure(width: float, height: float) -> Figure:
    """A figure of that many CSS pixels. It is opaque, so that it reads on a dark page too."""
    size = (width / _PIXELS_PER_INCH, height / _PIXELS_PER_INCH)
    return Picture(figsize=size, dpi=_PIXELS_PER_INCH * _OVERSAMPLING, facecolor=PAPER)


def figure_bundle(figure: Figure, description: str) -> MimeBundle:
    pixels, size = FigureCanvasAgg(figure).print_to_buffer()  # type: ignore[no-untyped-call]
    # Notebooks are saved with every picture in them, and a palette makes these a third of the size.
    image = Image.frombytes("RGBA", size, pixels).convert("RGB").quantize(method=Image.Quantize.FASTOCTREE)
    # The palette has averages, and a background that is not quite white shows as a box on the page.
    palette, corner = bytearray(image.getpalette() or ()), 3 * image.tobytes()[0]
    palette[corner : corner + 3] = pixels[:3]
    image.putpalette(palette)
    png = io.BytesIO()
    image.save(png, "PNG")
    return png_bundle(png.getvalue(), round(figure.get_figwidth() * _PIXELS_PER_INCH), description)
