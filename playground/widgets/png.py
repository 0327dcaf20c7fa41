"""A picture as the PNG that a notebook saves."""

from __future__ import annotations

import base64
import io

import numpy as np
from PIL import Image

from playground.widgets.bundles import MimeBundle


def png_bundle(image: Image.Image, width: int, description: str) -> MimeBundle:
    """An RGB picture shown `width` CSS pixels wide, with a description for screen readers."""
    _with_palette(image).save(png := io.BytesIO(), "PNG")
    data = {"image/png": base64.b64encode(png.getvalue()).decode()}
    return data, {"image/png": {"width": width, "alt": description}}


def _with_palette(image: Image.Image) -> Image.Image:
    """Notebooks are saved with every picture in them, and a palette makes these a third of the size.
    The palette holds the commonest colours exactly, whereas one that Pillow chose would merge the pale
    ones."""
    sample = image.resize((image.width // 3, image.height // 3), Image.Resampling.NEAREST)
    commonest = sorted(sample.getcolors(sample.width * sample.height) or [], reverse=True)[:256]
    entries = np.array([colour for _, colour in commonest], np.uint8)
    # Pillow drops two bits before it matches colours, and would take a near-white for the paper.
    entries[(entries >= 248).all(axis=1)] = 255
    colours = Image.new("P", (1, 1))
    colours.putpalette(entries.tobytes())
    return image.quantize(palette=colours, dither=Image.Dither.NONE)
