"""Jupyter MIME bundles."""

from __future__ import annotations

import base64
from typing import Any

MimeBundle = tuple[dict[str, Any], dict[str, Any]]


def html_bundle(html: str) -> MimeBundle:
    return {"text/html": html}, {}


def png_bundle(png: bytes, width: int, description: str) -> MimeBundle:
    """A picture shown `width` CSS pixels wide, with a description for screen readers."""
    return {"image/png": base64.b64encode(png).decode()}, {"image/png": {"width": width, "alt": description}}
