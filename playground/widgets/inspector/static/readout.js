// Says in words who uses the element under the cursor.

import { NOBODY, elementIndex } from "./cells.js";
import { formatCount } from "./dom.js";

/** "7", or "7 (x=3, y=1)" in a launch of several dimensions. */
function spellId(id, [width, height, depth]) {
  if (height * depth === 1) return `${id}`;
  const position = [`x=${id % width}`, `y=${Math.floor(id / width) % height}`];
  if (depth > 1) position.push(`z=${Math.floor(id / (width * height))}`);
  return `${id} (${position.join(", ")})`;
}

function spellTile(index, tile) {
  const position = index.map((element, axis) => Math.floor(element / tile[axis]));
  return position.length === 1 ? `tile ${position[0]}` : `tile (${position.join(", ")})`;
}

export function describeCell({ scene, picture, layer, owners }, cell) {
  const index = elementIndex(picture.sheet, cell);
  const element = `${picture.name}[${index.join(", ") || "()"}]`;
  const tile = picture.tiling && spellTile(index, picture.tiling.tile);
  const count = owners.count[cell];
  if (count === NOBODY) return `${element} is outside the array: padding of ${tile}.`;

  const subject = tile ? `${element}, in ${tile},` : element;
  const verb = layer.access === "writers" ? "written" : "read";
  if (count === 0) return `${subject} is never ${verb}.`;
  const thread = owners.thread[cell];
  const owner =
    `block ${spellId(owners.block[cell], scene.grid)}, thread ${spellId(thread, scene.block)}: ` +
    `warp ${owners.warp[cell]}, lane ${thread % scene.warp_size}`;
  if (count === 1) return `${subject} is ${verb} by ${owner}.`;
  return `${subject} is ${verb} ${formatCount(count)} times; the lowest is ${owner}.`;
}

export function describeLit({ picture, colouring }, count) {
  const sampled = picture.sheet.steps.some((step) => step > 1) ? " sampled" : "";
  return `Lit: this ${colouring}'s ${formatCount(count)}${sampled} element${count === 1 ? "" : "s"}.`;
}
