// A drawing (see drawing.py) as SVG.

import { boxPath, svg, uniqueId } from "./dom.js";

const MONO_ADVANCE = 13 / 22;

function makePatterns(id) {
  const tile = { width: 6, height: 6, patternUnits: "userSpaceOnUse" };
  const hatch = svg("path", { class: "pg-hatch", d: "M-1 1l2-2M0 6l6-6M5 7l2-2" });
  const dot = svg("circle", { class: "pg-dot", cx: 3, cy: 3, r: 1 });
  return svg(
    "defs",
    {},
    svg("pattern", { id: `${id}-hatch`, ...tile }, hatch),
    svg("pattern", { id: `${id}-dots`, ...tile }, dot),
  );
}

function cssColour(colour, id) {
  if (!colour) return "none";
  if (colour === "hatch" || colour === "dots") return `url(#${id}-${colour})`;
  return colour.startsWith("#") ? colour : `var(--pg-${colour})`;
}

function paintShapes({ pen, boxes, lines }, id) {
  const d =
    boxes.map(boxPath).join("") + lines.map(([x1, y1, x2, y2]) => `M${x1} ${y1}L${x2} ${y2}`).join("");
  const path = svg("path", { d, opacity: pen.opacity, "stroke-width": pen.width });
  Object.assign(path.style, { fill: cssColour(pen.fill, id), stroke: cssColour(pen.stroke, id) });
  path.setAttribute(...(pen.dashed ? ["stroke-dasharray", "4 3"] : ["stroke-linecap", "square"]));
  return path;
}

function paintRaster({ box: [x, y, right, bottom], png }) {
  const href = `data:image/png;base64,${png}`;
  return svg("image", { x, y, width: right - x, height: bottom - y, href, preserveAspectRatio: "none" });
}

function paintLabels([font, labels]) {
  const texts = labels.map(([x, y, text]) => {
    // Marks under parts of a line assume one width of character, whichever font the browser has.
    const isPinned = font.mono && /^[ -~…]+$/.test(text);
    return svg(
      "text",
      isPinned ? { x, y, textLength: text.length * MONO_ADVANCE * font.size } : { x, y },
      text,
    );
  });
  const traits = ["mono", "bold", "backed"].filter((trait) => font[trait]).map((trait) => `pg-${trait}`);
  const group = svg(
    "g",
    { class: traits.join(" "), "font-size": font.size, "text-anchor": font.anchor },
    texts,
  );
  group.style.fill = cssColour(font.tone);
  return group;
}

export function paint({ width, height, layers, labels }) {
  const id = uniqueId();
  return svg(
    "svg",
    { class: "pg-drawing", viewBox: `0 0 ${width} ${height}` },
    makePatterns(id),
    layers.map((layer) => (layer.png ? paintRaster(layer) : paintShapes(layer, id))),
    labels.map(paintLabels),
  );
}
