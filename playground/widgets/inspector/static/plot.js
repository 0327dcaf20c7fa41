// One array: coloured cells on a canvas, the scene's drawings above them, and a cursor.

import { NOBODY, cellBox, cellCount, cellUnder, locate } from "./cells.js";
import { closeUpWindow, drawCloseUp } from "./closeup.js";
import { boxPath, drawLabels, drawShapes, html, svg } from "./dom.js";
import { describeCell, describeLit } from "./readout.js";

const CANVAS_SCALE = 2;
const SMALLEST_LIT_CELL = 2 * CANVAS_SCALE;
const HINT = "Point at an element, or focus the picture and use the arrow keys.";

function packColour(hex) {
  const channels = [1, 3, 5].map((start) => parseInt(hex.slice(start, start + 2), 16));
  return new Uint32Array(new Uint8Array([...channels, 255]).buffer)[0];
}

/** Paints the cells that `wanted` picks, each at least `least` pixels a side, and counts them. */
function paintCells(canvas, { scene, picture: { sheet }, owners, colouring }, wanted, least) {
  const image = new ImageData(canvas.width, canvas.height);
  const pixels = new Uint32Array(image.data.buffer);
  const colours = scene.colours.map(packColour);
  const ids = owners[colouring];
  const edge = (origin, cells, size) => Math.round((origin + cells * size) * CANVAS_SCALE);
  let cell = 0;
  let painted = 0;
  for (const [x, y] of sheet.origins) {
    for (let row = 0; row < sheet.rows; row++) {
      const top = edge(y, row, sheet.cell_height);
      const bottom = Math.max(edge(y, row + 1, sheet.cell_height), top + least);
      for (let column = 0; column < sheet.columns; column++, cell++) {
        if (ids[cell] === NOBODY || !wanted(cell)) continue;
        painted++;
        const left = edge(x, column, sheet.cell_width);
        const right = Math.max(edge(x, column + 1, sheet.cell_width), left + least);
        const colour = colours[ids[cell] % colours.length];
        for (let line = top * canvas.width; line < bottom * canvas.width; line += canvas.width) {
          for (let pixel = line + left; pixel < line + right; pixel++) pixels[pixel] = colour;
        }
      }
    }
  }
  canvas.getContext("2d").putImageData(image, 0, 0);
  return painted;
}

function cellAfterKey(sheet, cell, key) {
  const plane = sheet.rows * sheet.columns;
  const last = cellCount(sheet) - 1;
  const moves = {
    ArrowLeft: -1,
    ArrowRight: 1,
    ArrowUp: -sheet.columns,
    ArrowDown: sheet.columns,
    PageUp: -plane,
    PageDown: plane,
    Home: -cell,
    End: last - cell,
  };
  if (!(key in moves)) return null;
  const moved = cell + moves[key];
  return moved < 0 || moved > last ? cell : moved;
}

function drawLegend({ scene, picture, layer, colourKey, fills }) {
  const explain = (style, shapes, meaning) => {
    const swatch = svg("svg", { class: `pg-swatch pg-swatch-${style}`, width: 18, height: 12 }, ...shapes);
    return html("span", {}, swatch, meaning);
  };
  const entries = [...picture.legend, ...layer.legend].map(([style, meaning]) =>
    explain(style, drawShapes([[style, [[0, 0, 18, 12]]]], fills), meaning),
  );
  const stripes = [0, 1, 2].map((id) => svg("rect", { x: 6 * id, width: 6, height: 12, fill: scene.colours[id] }));
  if (colourKey) entries.unshift(explain("colours", stripes, colourKey));
  return html("div", { class: "pg-legend pg-quiet" }, ...entries, picture.note);
}

/** The nodes that show `frame`, whose `drawings` lie over the cells in order. */
export function drawPlot(frame) {
  const { scene, picture, layer, owners, colouring, drawings, fills } = frame;
  const { sheet } = picture;
  const height = Math.ceil(sheet.origins.at(-1)[1] + sheet.rows * sheet.cell_height) + 4;
  const canvasSize = { width: scene.width * CANVAS_SCALE, height: height * CANVAS_SCALE };
  const allCells = html("canvas", { class: "pg-all", ...canvasSize });
  const litCells = html("canvas", { class: "pg-lit", ...canvasSize });
  const windowBacking = svg("path", { class: "pg-window-backing" });
  const windowFrame = svg("path", { class: "pg-window" });
  const cursorBox = svg("path", { class: "pg-cursor" });
  const overlay = svg(
    "svg",
    { viewBox: `0 0 ${scene.width} ${height}`, class: layer.legend.length > 0 ? "pg-patterned" : "" },
    ...drawings.flatMap((drawing) => drawShapes(drawing.shapes, fills)),
    windowBacking,
    windowFrame,
    ...drawings.flatMap((drawing) => drawLabels(drawing.labels)),
    cursorBox,
  );
  const attributes = { class: "pg-plot", tabindex: 0, role: "application", "aria-label": frame.caption };
  const plot = html("div", attributes, allCells, litCells, overlay);
  const readout = html("div", { class: "pg-readout", role: "status" });
  const closeUp = html("div", { class: "pg-close-up" });
  const hasCloseUp = !(colouring === "thread" && layer.names_every_thread);

  let cursor = null;
  let lastCursor = 0;
  let lit = { owner: null, count: 0 };

  function lightOwnerOf(cell) {
    const [block, id] = [owners.block[cell], owners[colouring][cell]];
    if (lit.owner === `${block}/${id}`) return;
    const sameOwner = (other) => owners.block[other] === block && owners[colouring][other] === id;
    lit = { owner: `${block}/${id}`, count: paintCells(litCells, frame, sameOwner, SMALLEST_LIT_CELL) };
  }

  function moveCursor(cell) {
    cursor = cell;
    lastCursor = cell ?? lastCursor;
    const isOwned = cell !== null && owners.count[cell] > 0;
    if (isOwned) lightOwnerOf(cell);
    plot.classList.toggle("pg-lighting", isOwned);
    cursorBox.setAttribute("d", cell === null ? "" : boxPath(cellBox(sheet, locate(sheet, cell))));
    const remark = cell === null ? HINT : isOwned ? describeLit(frame, lit.count) : "";
    readout.replaceChildren(
      cell === null ? "" : `${describeCell(frame, cell)} `,
      html("span", { class: "pg-quiet" }, remark),
    );
    if (!hasCloseUp) return;
    const part = closeUpWindow(frame, lastCursor);
    for (const path of [windowBacking, windowFrame]) path.setAttribute("d", boxPath(cellBox(sheet, part)));
    const caption = html("div", { class: "pg-quiet" }, layer.close_up_caption);
    closeUp.replaceChildren(caption, drawCloseUp(frame, part, cell));
  }

  function followPointer(event) {
    const bounds = overlay.getBoundingClientRect();
    const scale = scene.width / bounds.width;
    const cell = cellUnder(sheet, (event.clientX - bounds.left) * scale, (event.clientY - bounds.top) * scale);
    if (cell !== cursor) moveCursor(cell);
  }

  plot.addEventListener("pointermove", followPointer);
  plot.addEventListener("pointerdown", followPointer);
  plot.addEventListener("pointerleave", () => plot.matches(":focus") || moveCursor(null));
  plot.addEventListener("focus", () => moveCursor(lastCursor));
  plot.addEventListener("blur", () => moveCursor(null));
  plot.addEventListener("keydown", (event) => {
    if (event.key === "Escape") return plot.blur();
    const cell = cellAfterKey(sheet, lastCursor, event.key);
    if (cell === null) return;
    event.preventDefault();
    event.stopPropagation();
    moveCursor(cell);
  });

  paintCells(allCells, frame, () => true, 0);
  moveCursor(null);
  return [plot, drawLegend(frame), readout, closeUp];
}
