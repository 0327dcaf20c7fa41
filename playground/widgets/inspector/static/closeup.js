// A few cells around the cursor, large enough to hold their threads' ids.

import { NOBODY, cellAt, cellCount, elementIndex, locate } from "./cells.js";
import { drawLabels, drawShapes, svg } from "./dom.js";

const CLOSE_UP = { cellWidth: 24, cellHeight: 20, top: 16, columnsPerTick: 4 };

/** The part of the sheet to enlarge. It moves a page at a time, so that the ids hold still. */
export function closeUpWindow({ scene, picture: { sheet } }, cell) {
  const place = locate(sheet, cell);
  const rows = Math.min(sheet.rows, sheet.shape.length > 1 ? scene.close_up.rows : 1);
  const columns = Math.min(sheet.columns, scene.close_up.columns);
  const row = Math.min(place.row - (place.row % rows), sheet.rows - rows);
  const column = Math.min(place.column - (place.column % columns), sheet.columns - columns);
  return { plane: place.plane, row, column, rows, columns };
}

export function drawCloseUp(frame, part, cursor) {
  const { scene, picture, owners, colouring, fills } = frame;
  const { sheet } = picture;
  const { cellWidth: width, cellHeight: height, top, columnsPerTick } = CLOSE_UP;
  const colours = [];
  const boxes = { padding: [], untouched: [], repeated: [], grid: [], cursor: [] };
  const labels = [];
  for (let row = 0; row < part.rows; row++) {
    for (let column = 0; column < part.columns; column++) {
      const cell = cellAt(sheet, { plane: part.plane, row: part.row + row, column: part.column + column });
      if (cell >= cellCount(sheet)) break;
      const [x, y] = [scene.close_up.left + column * width, top + row * height];
      const box = [x, y, x + width, y + height];
      const index = elementIndex(sheet, cell);
      if (owners.count[cell] > 0) {
        const fill = scene.colours[owners[colouring][cell] % scene.colours.length];
        colours.push(svg("rect", { x, y, width, height, fill }));
        labels.push(["owner", x + width / 2, y + height / 2, `${owners.thread[cell]}`]);
      } else {
        boxes[owners.count[cell] === NOBODY ? "padding" : "untouched"].push(box);
      }
      if (owners.count[cell] > 1) boxes.repeated.push([x, y + height - 5, x + width, y + height]);
      boxes.grid.push(box);
      if (cell === cursor) boxes.cursor.push(box);
      if (row === 0 && column % columnsPerTick === 0 && index.length > 0) {
        labels.push(["column", x + width / 2, top - 8, `[${index.at(-1)}]`]);
      }
      if (column === 0 && index.length > 1) labels.push(["row", x - 6, y + height / 2, `[${index.at(-2)}]`]);
    }
  }
  const texts = drawLabels(labels);
  for (const text of texts) text.dataset.digits = /^\d*/.exec(text.textContent)[0].length;
  const viewBox = `0 0 ${scene.width} ${top + part.rows * height + 3}`;
  return svg("svg", { viewBox }, ...colours, ...drawShapes(Object.entries(boxes), fills), ...texts);
}
