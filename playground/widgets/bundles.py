"""Jupyter MIME bundles."""

from __future__ import annotations

from typing import Any

MimeBundle = tuple[dict[str, Any], dict[str, Any]]


def html_bundle(html: str) -> MimeBundle:
    return {"text/html": html}, {}
