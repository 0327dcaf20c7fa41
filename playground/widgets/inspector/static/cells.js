// The cells of a sheet: their owners, their elements and their places. A cell is a flat index
// into planes of rows of columns; see sheet.py.

export const NOBODY = -1;

async function inflate(buffer, [start, end]) {
  const bytes = new Uint8Array(buffer.buffer, buffer.byteOffset + start, end - start);
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  const values = new Int32Array(await new Response(stream).arrayBuffer());
  for (let cell = 1; cell < values.length; cell++) values[cell] += values[cell - 1];
  return values;
}

/** Each cell's block, warp, thread and count of accesses; `NOBODY` in all four outside the array. */
export async function loadOwners(buffer, layer, warpSize) {
  const fields = [layer.block, layer.thread, layer.count];
  const [block, thread, count] = await Promise.all(fields.map((range) => inflate(buffer, range)));
  return { block, thread, count, warp: thread.map((id) => Math.floor(id / warpSize)) };
}

export function locate(sheet, cell) {
  const line = Math.floor(cell / sheet.columns);
  return { plane: Math.floor(line / sheet.rows), row: line % sheet.rows, column: cell % sheet.columns };
}

export function cellAt(sheet, { plane, row, column }) {
  return (plane * sheet.rows + row) * sheet.columns + column;
}

/** How many cells stand for an element or for padding. A wrapped array's last row may be short. */
export function cellCount(sheet) {
  return sheet.extent.reduce((product, cells) => product * cells, 1);
}

export function elementIndex(sheet, cell) {
  const index = [];
  for (let axis = sheet.extent.length - 1, rest = cell; axis >= 0; axis--) {
    index.unshift((rest % sheet.extent[axis]) * sheet.steps[axis]);
    rest = Math.floor(rest / sheet.extent[axis]);
  }
  return index;
}

export function cellUnder(sheet, x, y) {
  for (const [plane, [left, top]] of sheet.origins.entries()) {
    const column = Math.floor((x - left) / sheet.cell_width);
    const row = Math.floor((y - top) / sheet.cell_height);
    if (column < 0 || column >= sheet.columns || row < 0 || row >= sheet.rows) continue;
    const cell = cellAt(sheet, { plane, row, column });
    return cell < cellCount(sheet) ? cell : null;
  }
  return null;
}

/** The box around some rows and columns of a plane, grown if it would be too small to see. */
export function cellBox(sheet, { plane, row, column, rows = 1, columns = 1 }) {
  const [x, y] = sheet.origins[plane];
  const left = x + column * sheet.cell_width;
  const top = y + row * sheet.cell_height;
  const width = Math.max(columns * sheet.cell_width, 4);
  const height = Math.max(rows * sheet.cell_height, 4);
  return [left, top, left + width, top + height];
}
