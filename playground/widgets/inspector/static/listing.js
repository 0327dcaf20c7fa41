// The Code view: two panes of lines, in which lines with the same key are highlighted together.

import { consume, html, isModified } from "./dom.js";

const MARGIN = 32;

function makeRow({ key, number, tokens, colour }) {
  const text = tokens.map(([style, part]) => (style ? html("span", { class: `pg-${style}` }, part) : part));
  const row = html(
    "div",
    { class: "pg-line", "data-key": key },
    html("span", { class: "pg-number" }, number),
    text,
  );
  if (colour) row.style.setProperty("--pg-line", colour);
  return row;
}

export function makeListing({ title, source, lines, chosen, opening }, reader) {
  const panes = [
    ["Cell", source],
    [title, lines],
  ].map(([name, rows]) =>
    html(
      "div",
      { class: "pg-pane", tabindex: 0, role: "application", "aria-label": name },
      rows.map(makeRow),
    ),
  );
  const rowsOf = (pane, key) => (key ? [...pane.children].filter((row) => row.dataset.key === key) : []);
  let [lit, pinned, cursor] = [[], chosen, null];

  function light(key) {
    for (const row of lit) row.classList.remove("pg-lit");
    const partners = panes.map((pane) => rowsOf(pane, key));
    lit = partners.flat();
    for (const row of lit) row.classList.add("pg-lit");
    const count = partners[1].length;
    const became =
      count === 0 ? `no ${title} of its own` : `${count} line${count > 1 ? "s" : ""} of ${title}`;
    reader.say(key && `Line ${key.split(":")[2]} has ${became}.`);
  }

  /** Scrolls a pane to the key's lines. If one is in view already, `onward` goes to the next that is not. */
  function reveal(pane, key, onward) {
    const rows = rowsOf(pane, key);
    const [top, bottom] = [pane.scrollTop, pane.scrollTop + pane.clientHeight - 12];
    const isInView = rows.some((row) => top <= row.offsetTop && row.offsetTop < bottom);
    const next = (isInView && rows.find((row) => row.offsetTop >= bottom)) || rows[0];
    if (next && (onward || !isInView)) pane.scrollTop = next.offsetTop - MARGIN;
  }

  function pin(row, other) {
    reveal(other, row.dataset.key, row.dataset.key === pinned);
    pinned = row.dataset.key;
    light(pinned);
    if (pinned) reader.remember({ line: pinned });
  }

  for (const [number, pane] of panes.entries()) {
    const other = panes[1 - number];
    const rowAt = (event) => event.target.closest(".pg-line");
    pane.addEventListener("pointerover", (event) => light(rowAt(event)?.dataset.key));
    pane.addEventListener("pointerleave", () => light(pinned));
    pane.addEventListener("click", (event) => rowAt(event) && pin((cursor = rowAt(event)), other));
    pane.addEventListener("keydown", (event) => {
      const move = { ArrowUp: -1, ArrowDown: 1, Enter: 0 }[event.key];
      if (move === undefined || isModified(event)) return;
      const rows = [...pane.children];
      cursor = rows[Math.max(rows.indexOf(cursor) + move, 0)] ?? cursor;
      cursor.scrollIntoView({ block: "nearest" });
      if (move !== 0) pinned = cursor.dataset.key === pinned ? "" : pinned;
      pin(cursor, other);
      consume(event);
    });
  }

  const node = html("div", { class: "pg-listing" }, panes);
  const settle = () => {
    reveal(panes[0], opening, false);
    panes[1].scrollTop = (rowsOf(panes[1], opening)[0]?.offsetTop ?? 0) - MARGIN;
    light(pinned);
  };
  return { node, settle };
}
