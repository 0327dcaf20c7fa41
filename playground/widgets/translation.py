"""A translation as plain HTML: both sources side by side, ownership, opt-outs and the outcome."""

from __future__ import annotations

from html import escape

from playground.runtime.translation import Translation
from playground.widgets.markup import display_block


def translation_html(translation: Translation) -> str:
    return display_block(
        "translation", f"{escape(translation.outcome)}<pre>{escape(translation.source)}</pre>"
    )
