"""An op or a graph as a diagram: a row for each launch, and a line down each tensor's column."""

from __future__ import annotations

from html import escape

from playground.diagnostics import count_of
from playground.runtime.loans import ArrayUse, Ticket
from playground.widgets.markup import QUIET, code, display_block, machine_dependent
from playground.widgets.palette import INK, OWNER_COLOURS

_MOST_ROWS = 12
_MOST_COLUMNS = 10
_STATES = {
    "recorded": "<b>Nothing has run.</b> Until {sync}, the op holds these tensors.",
    "running": "<b>Running.</b> The op holds these tensors until it ends.",
    "finished": "<b>Finished.</b> The op has given its tensors back.",
    "failed": "<b>Failed.</b> The op has given its tensors back, and {sync} raises the error.",
    "cancelled": "<b>Cancelled.</b> The op has given its tensors back.",
    "taken over": "<b>Taken over</b> by a newer op, so this one can no longer run.",
    "captured": "<b>Captured in a graph,</b> which holds these tensors only during a replay.",
}
_CELL = "padding:0 10px;border:none;background:none;white-space:nowrap"


def chain_html(last: Ticket) -> str:
    tickets = last.history()
    state = _STATES[last.state].format(sync=code("sync()"))
    if not tickets:
        return display_block("op", "This op has nothing to run.", QUIET)
    left_out = max(0, len(tickets) - _MOST_ROWS)
    shown = tickets[: _MOST_ROWS - 1] + tickets[-1:] if left_out else tickets
    columns = _columns(shown)
    names = "".join(f'<th style="{_CELL};text-align:center">{code(name)}</th>' for name in columns.values())
    rows = [_row(ticket, shown, list(columns)) for ticket in shown]
    if left_out:
        rows.insert(
            -1, _tr(f'<td style="{_CELL};text-align:left;{QUIET}">{count_of(left_out, "more step")}</td>')
        )
    table = "\n".join([_tr(f'<th style="{_CELL}"></th>{names}<th style="{_CELL}"></th>'), *rows])
    return display_block(
        "op",
        f'{state}<table style="margin:6px 0;table-layout:auto;border-collapse:collapse">{table}</table>',
        "font-size:13px",
    )


def _key(use: ArrayUse) -> object:
    """The views of a tensor share a column."""
    return use.region.memory if use.region.memory[0] == "tensor" else use.region


def _columns(tickets: list[Ticket]) -> dict[object, str]:
    columns: dict[object, str] = {}
    for use in (use for ticket in tickets for use in ticket.uses):
        name = use.name
        while name in columns.values():
            name += "\N{PRIME}"
        if len(columns) < _MOST_COLUMNS:
            columns.setdefault(_key(use), name)
    return columns


def _tr(cells: str) -> str:
    return f'<tr style="background:none;border:none">{cells}</tr>'


def _row(ticket: Ticket, tickets: list[Ticket], columns: list[object]) -> str:
    at, cells = tickets.index(ticket), []
    for number, column in enumerate(columns):
        users = [row for row, each in enumerate(tickets) if column in map(_key, each.uses)]
        uses = [use.writes for use in ticket.uses if _key(use) == column]
        colour = OWNER_COLOURS[number % len(OWNER_COLOURS)]
        above, below = users[0] < at <= users[-1], users[0] <= at < users[-1]
        middle = _pill(any(uses), colour) if uses else _line(above, colour, 20)
        cells.append(
            f'<td style="{_CELL};text-align:center">{_line(above, colour)}{middle}{_line(below, colour)}</td>'
        )
    hidden = {use.name for use in ticket.uses if _key(use) not in columns}
    span = ticket.site.span
    remark = f"{machine_dependent(escape(span.source.name))}, line {span.line}"
    if hidden:
        remark += f"; also holds {escape(', '.join(sorted(hidden)))}"
    if ticket.name == "then":
        remark += "; its launches are not known until it is called"
    name = f'<td style="{_CELL};text-align:left"><b>{code(ticket.name)}</b></td>'
    return _tr(f'{name}{"".join(cells)}<td style="{_CELL};text-align:left;{QUIET}">{remark}</td>')


def _pill(owns: bool, colour: str) -> str:
    fill = f"background-color:{colour};color:{INK};font-weight:bold" if owns else "font-weight:normal"
    shape = f"border:2px solid {colour};border-radius:10px;width:72px;margin:0 auto;line-height:16px"
    return f'<div style="{shape};{fill}">{"owns" if owns else "borrows"}</div>'


def _line(is_drawn: bool, colour: str, height: int = 5) -> str:
    fill = f";background-color:{colour}" if is_drawn else ""
    return f'<div style="width:2px;height:{height}px;margin:0 auto{fill}"></div>'
