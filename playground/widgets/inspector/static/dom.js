// Builds HTML and SVG. Strings always become text nodes, so a user's names are never markup.

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

export function html(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

export function svg(tag, attributes = {}, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

export function uniqueId() {
  return `pg-${Math.random().toString(36).slice(2)}`;
}

export function formatCount(count) {
  return count.toLocaleString("en-US");
}

/** The hatching and dots of the marks. `fills` says how a shape of each style refers to them. */
export function makePatterns() {
  const id = uniqueId();
  const tile = { width: 6, height: 6, patternUnits: "userSpaceOnUse" };
  const hatch = svg("path", { class: "pg-hatch", d: "M-1 1l2-2M0 6l6-6M5 7l2-2" });
  const dot = svg("circle", { class: "pg-dot", cx: 3, cy: 3, r: 1.1 });
  const patterns = [
    svg("pattern", { id: `${id}-hatch`, ...tile }, hatch),
    svg("pattern", { id: `${id}-dots`, ...tile }, dot),
  ];
  return {
    node: svg("svg", { class: "pg-patterns", "aria-hidden": true }, svg("defs", {}, ...patterns)),
    fills: { untouched: `url(#${id}-hatch)`, repeated: `url(#${id}-dots)` },
  };
}

export function boxPath([left, top, right, bottom]) {
  const isLine = left === right || top === bottom;
  return isLine ? `M${left} ${top}L${right} ${bottom}` : `M${left} ${top}H${right}V${bottom}H${left}Z`;
}

export function drawShapes(shapes, fills) {
  return shapes.map(([style, boxes]) => {
    const path = svg("path", { class: `pg-${style}`, d: boxes.map(boxPath).join("") });
    if (style in fills) path.setAttribute("fill", fills[style]);
    return path;
  });
}

export function drawLabels(labels) {
  return labels.map(([style, x, y, text]) => svg("text", { class: `pg-label-${style}`, x, y }, text));
}
