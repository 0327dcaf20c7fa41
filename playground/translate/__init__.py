"""Translation between the languages, and the route through it to NVIDIA's Tile IR compiler.

No other package imports this one. It registers its compiler and its display with those below it.
"""

from __future__ import annotations

from playground.runtime.display import mimebundle
from playground.widgets.bundles import MimeBundle, html_bundle

from . import tileir_builds  # noqa: F401  It adds compiler="tileir".
from .translation import Translation, translate

__all__ = ["Translation", "translate"]


@mimebundle.register
def _display(translation: Translation) -> MimeBundle:
    # Pygments is imported only when a result needs it.
    from .display import translation_html

    return html_bundle(translation_html(translation))
