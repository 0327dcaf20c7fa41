// Builds HTML and SVG. Strings always become text nodes, so a user's names are never markup.

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  for (const child of children.flat()) node.append(child);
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

export function boxPath([left, top, right, bottom]) {
  return `M${left} ${top}H${right}V${bottom}H${left}Z`;
}

/** Keeps a key from JupyterLab, which would take it to mean "edit the cell" or "next cell". */
export function consume(event) {
  event.preventDefault();
  event.stopPropagation();
}

export function isModified(event) {
  return event.ctrlKey || event.metaKey || event.altKey || (event.shiftKey && event.key.length > 1);
}
