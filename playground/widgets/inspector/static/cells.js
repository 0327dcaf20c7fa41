// The cells of an array as something to point at. A cell is a flat index into planes of rows of
// columns; see sheet.py and usage.py. `spots.js` has the other kind of target, with the same methods.

import { boxPath } from "./dom.js";
import { WARP_SIZE, describeCell } from "./readout.js";

const SMALLEST_BOX = 4;

async function inflate(packed) {
  const bytes = Uint8Array.from(atob(packed), (character) => character.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  const values = new Int32Array(await new Response(stream).arrayBuffer());
  for (let cell = 1; cell < values.length; cell++) values[cell] += values[cell - 1];
  return values;
}

export async function cellTarget(frame, name, cells) {
  const { sheet, sites, colouring } = cells;
  const fields = await Promise.all(
    Object.entries(cells.fields).map(async ([key, packed]) => [key, await inflate(packed)]),
  );
  const { block, thread, count, detail } = Object.fromEntries(fields);
  const total = sheet.extent.reduce((product, length) => product * length, 1);
  const planeSize = sheet.rows * sheet.columns;
  const [width, height] = [sheet.columns * sheet.cell_width, sheet.rows * sheet.cell_height];
  const planes = sheet.origins.map(([x, y]) => [x, y, x + width, y + height]);
  const ownerOf = (cell) =>
    colouring === "block" ? 0 : colouring === "warp" ? Math.floor(thread[cell] / WARP_SIZE) : thread[cell];

  function indexOf(cell) {
    const index = [];
    for (let axis = sheet.extent.length - 1, rest = cell; axis >= 0; axis--) {
      index.unshift(sheet.start[axis] + (rest % sheet.extent[axis]) * sheet.steps[axis]);
      rest = Math.floor(rest / sheet.extent[axis]);
    }
    return index;
  }

  function boxOf(cell, length = 1, least = 0) {
    const [x, y] = sheet.origins[Math.floor(cell / planeSize)];
    const left = x + (cell % sheet.columns) * sheet.cell_width;
    const top = y + Math.floor((cell % planeSize) / sheet.columns) * sheet.cell_height;
    return [
      left,
      top,
      left + Math.max(length * sheet.cell_width, least),
      top + Math.max(sheet.cell_height, least),
    ];
  }

  function at(x, y) {
    const plane = planes.findIndex(
      ([left, top, right, bottom]) => left <= x && x < right && top <= y && y < bottom,
    );
    if (plane < 0) return null;
    const row = Math.floor((y - planes[plane][1]) / sheet.cell_height);
    const cell =
      plane * planeSize + row * sheet.columns + Math.floor((x - planes[plane][0]) / sheet.cell_width);
    return cell < total ? cell : null;
  }

  function step(cell, key) {
    const moves = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -sheet.columns, ArrowDown: sheet.columns };
    Object.assign(moves, { PageUp: -planeSize, PageDown: planeSize, Home: -cell, End: total - 1 - cell });
    if (!(key in moves)) return null;
    return cell + moves[key] < 0 || cell + moves[key] >= total ? cell : cell + moves[key];
  }

  function describe(cell) {
    const index = indexOf(cell);
    const isUsed = count[cell] > 0;
    const own = isUsed ? sites.filter(([mark]) => detail[cell] & mark) : [];
    const facts = {
      index,
      block: block[cell],
      thread: thread[cell],
      count: count[cell],
      register: detail[cell],
    };
    const lights = own.map(([, number]) => `site:${number}`);
    if (isUsed) lights.push(`owner:${cells.verb}:${colouring}:${block[cell]}:${ownerOf(cell)}`);
    if (isUsed && block[cell] === cells.block) lights.push(`thread:${thread[cell]}`);
    const sets = { ...cells.sets, element: index };
    if (isUsed) sets.thread = thread[cell];
    if (isUsed && cells.verb !== "held") sets.block = block[cell];
    if (own.length > 0) [, sets.site, sets.line] = own[0];
    const text = describeCell(
      frame,
      cells,
      facts,
      own.map(([, , , words]) => words),
    );
    return { box: boxOf(cell, 1, SMALLEST_BOX), text, lights, sets: count[cell] < 0 ? null : sets };
  }

  /** Which cells the keys pick out: an owner's if a cell is pointed at, else a thread's or an access's. */
  function picker(keys) {
    const parts = (kind) =>
      [...keys].filter((key) => key.startsWith(`${kind}:`)).map((key) => key.split(":"));
    const [owner] = parts("owner");
    if (owner) {
      if (cells.lights === false || owner[1] !== cells.verb || owner[2] !== colouring) return null;
      return (cell) => block[cell] === +owner[3] && ownerOf(cell) === +owner[4];
    }
    const [one] = parts("thread");
    if (one) return (cell) => block[cell] === cells.block && thread[cell] === +one[1];
    const marks = sites
      .filter(([, number]) => keys.has(`site:${number}`))
      .reduce((all, [mark]) => all | mark, 0);
    return marks ? (cell) => detail[cell] & marks : null;
  }

  /** A veil over all but the lit cells. A few tiny ones are ringed too, or they would be lost. */
  function lit(keys) {
    const isLit = picker(keys);
    if (!isLit) return { veil: "", rings: [] };
    const runs = [];
    for (let cell = 0; cell < total; cell++) {
      if (count[cell] <= 0 || !isLit(cell)) continue;
      const last = runs.at(-1);
      if (last && last[0] + last[1] === cell && cell % sheet.columns) last[1]++;
      else runs.push([cell, 1]);
    }
    if (runs.length === 0) return { veil: "", rings: [] };
    const veil = [...planes, ...runs.map(([cell, length]) => boxOf(cell, length))].map(boxPath).join("");
    const areSpecks = runs.length <= 8 && Math.min(sheet.cell_width, sheet.cell_height) < SMALLEST_BOX;
    return { veil, rings: areSpecks ? runs.map(([cell, length]) => boxOf(cell, length, SMALLEST_BOX)) : [] };
  }

  const bounds = [planes[0][0], planes[0][1], Math.max(...planes.map((plane) => plane[2])), planes.at(-1)[3]];
  return { name, bounds, size: total, at, step, describe, lit };
}
