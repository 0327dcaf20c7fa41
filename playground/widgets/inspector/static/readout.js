// Says in words who uses an element.

import { formatCount } from "./dom.js";

export const WARP_SIZE = 32;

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

export function nameThread(frame, thread) {
  return `thread ${spellId(thread, frame.block)}, warp ${Math.floor(thread / WARP_SIZE)}, lane ${thread % WARP_SIZE}`;
}

export function describeCell(frame, { name, verb, tile, copies, is_partial: isPartial }, facts, lines) {
  const { index, block, thread, count, register } = facts;
  const element = `${name}[${index.join(", ") || "()"}]`;
  if (count < 0) return `${element} is outside the array${tile ? `: padding of ${spellTile(index, tile)}` : ""}.`;
  if (verb === "held") {
    const others =
      copies > 1 ? ` ${copies - 1} more ${copies > 2 ? "threads hold" : "thread holds"} a copy.` : "";
    return `${element} is in register ${register} of ${nameThread(frame, thread)}.${others}`;
  }
  const subject = tile ? `${element}, in ${spellTile(index, tile)},` : element;
  if (count === 0) return `${subject} is ${isPartial ? `not ${verb} in what was traced` : `never ${verb}`}.`;
  const where = lines.length > 0 ? ` at ${[...new Set(lines)].join(" and ")}` : "";
  const owner = `${frame.block_word} ${spellId(block, frame.grid)}, ${nameThread(frame, thread)}`;
  if (count === 1) return `${subject} is ${verb}${where} by ${owner}.`;
  return `${subject} is ${verb} ${formatCount(count)} times${where}; the lowest is ${owner}.`;
}
