// Spots (see drawing.py) as something to point at, with the same methods as an array's cells.

import { nameThread } from "./readout.js";

const DIRECTIONS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

function threadSpots(frame, { box: [left, top, right, bottom], states, texts, lights, sets }) {
  const width = (right - left) / states.length;
  return [...states].map((state, thread) => {
    const text = texts[state].replace("#", `${nameThread(frame, thread)},`);
    return {
      box: [left + thread * width, top, left + (thread + 1) * width, bottom],
      text: text[0].toUpperCase() + text.slice(1),
      keys: [`thread:${thread}`],
      lights: [...lights, `thread:${thread}`],
      sets: sets && { ...sets, thread },
    };
  });
}

export function spotTarget(frame, region) {
  const spots = [...region.spots, ...region.strips.flatMap((strip) => threadSpots(frame, strip))];
  const centre = ({ box }) => [(box[0] + box[2]) / 2, (box[1] + box[3]) / 2];

  function at(x, y) {
    const found = spots.findLastIndex(({ box }) => box[0] <= x && x < box[2] && box[1] <= y && y < box[3]);
    return found < 0 ? null : found;
  }

  /** The nearest spot in the key's direction, preferring those straight ahead. */
  function step(from, key) {
    if (key === "Home" || key === "End") return key === "Home" ? 0 : spots.length - 1;
    if (!(key in DIRECTIONS)) return null;
    const [[x, y], [dx, dy]] = [centre(spots[from]), DIRECTIONS[key]];
    let [best, least] = [from, Infinity];
    for (const [number, spot] of spots.entries()) {
      const [across, down] = [centre(spot)[0] - x, centre(spot)[1] - y];
      const ahead = across * dx + down * dy;
      const distance = ahead + Math.abs(across * dy) * 3 + Math.abs(down * dx) * 100;
      if (ahead > 0.1 && distance < least) [best, least] = [number, distance];
    }
    return best;
  }

  function lit(keys) {
    return {
      veil: "",
      rings: spots.filter((spot) => spot.keys.some((key) => keys.has(key))).map(({ box }) => box),
    };
  }

  const edge = (side, extreme) =>
    spots.reduce((found, { box }) => extreme(found, box[side]), spots[0]?.box[side]);
  const bounds = [edge(0, Math.min), edge(1, Math.min), edge(2, Math.max), edge(3, Math.max)];
  return {
    name: region.name,
    bounds,
    size: spots.length,
    at,
    step,
    describe: (number) => spots[number],
    lit,
  };
}
