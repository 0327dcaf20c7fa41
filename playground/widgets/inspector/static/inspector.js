// The widget: the reader's choices, and the frame that they select from the scene (see scene.py).

import { loadOwners } from "./cells.js";
import { html, makePatterns } from "./dom.js";
import { drawPlot } from "./plot.js";
import { drawReports } from "./reports.js";

/** What to draw for the choices made. One that the array cannot honour falls back. */
function selectFrame(scene, chosen) {
  const picture = scene.pictures.find(({ name }) => name === chosen.array);
  const [first] = picture.layers;
  if (chosen.view === "partition" && picture.tiling) {
    const { caption, drawing, colour_key: colourKey } = picture.tiling;
    const drawings = [picture.frame, first.marks, drawing];
    return { view: "partition", picture, layer: first, colouring: "block", colourKey, caption, drawings };
  }
  const layer = picture.layers.find(({ access }) => access === chosen.access) ?? first;
  const { colouring } = chosen;
  const drawings = [picture.frame, layer.marks, layer.block_borders, layer.labels[colouring]];
  const colourKey = layer.colour_keys[colouring];
  return { view: "threads", picture, layer, colouring, colourKey, caption: layer.caption, drawings };
}

/** A row of buttons, of which one is pressed. They outlive each frame, and so keep the focus. */
function makeChoice(title, options, choose) {
  const buttons = options.map((option) => {
    const button = html("button", { type: "button" }, option);
    button.addEventListener("click", () => choose(option));
    return button;
  });
  const attributes = { class: "pg-choice", role: "group", "aria-label": title };
  const node = html("div", attributes, html("span", { class: "pg-quiet" }, title), ...buttons);
  function show(current, available = options) {
    for (const [position, button] of buttons.entries()) {
      button.setAttribute("aria-pressed", options[position] === current);
      button.disabled = !available.includes(options[position]);
    }
  }
  return { node, show };
}

function drawExplorer(scene, cells) {
  const names = scene.pictures.map(({ name }) => name);
  const chosen = { view: scene.view, array: names[0], access: "writers", colouring: scene.colouring };
  const patterns = makePatterns();
  const stage = html("div", { class: "pg-stage" });
  const choiceOf = (key, title, options, implied = {}) =>
    makeChoice(title, options, (option) => {
      Object.assign(chosen, implied, { [key]: option });
      update();
    });
  const view = choiceOf("view", "View", ["partition", "threads"]);
  const array = choiceOf("array", "Array", names);
  const access = choiceOf("access", "Show", ["writers", "readers"], { view: "threads" });
  const colouring = choiceOf("colouring", "Colour by", ["block", "warp", "thread"], { view: "threads" });
  let loaded = { layer: null, owners: null };
  let latest = null;

  async function update() {
    const frame = (latest = selectFrame(scene, chosen));
    const { picture, layer } = frame;
    view.show(frame.view, picture.tiling ? ["partition", "threads"] : ["threads"]);
    array.show(picture.name);
    access.show(
      layer.access,
      picture.layers.map((each) => each.access),
    );
    colouring.show(frame.colouring);
    stage.setAttribute("aria-busy", true);
    if (loaded.layer !== layer) loaded = { layer, owners: loadOwners(cells, layer, scene.warp_size) };
    const owners = await loaded.owners;
    // A later click may have overtaken this one while its cells were inflating.
    if (frame !== latest) return;
    const plot = drawPlot({ ...frame, scene, owners, fills: patterns.fills });
    stage.replaceChildren(html("div", { class: "pg-caption" }, frame.caption), ...plot);
    stage.setAttribute("aria-busy", false);
  }

  update();
  const hasTiles = scene.pictures.some(({ tiling }) => tiling);
  const choices = [...(hasTiles ? [view] : []), array, access, colouring].map(({ node }) => node);
  return [patterns.node, html("div", { class: "pg-controls" }, ...choices), stage];
}

function render({ model, el }) {
  const scene = JSON.parse(model.get("scene"));
  const title = html("div", { class: "pg-title" }, html("b", {}, scene.kernel), `: ${scene.geometry}`);
  const explorer = scene.pictures.length > 0 ? drawExplorer(scene, model.get("cells")) : [];
  const root = html("div", { class: "pg-inspector" }, title, ...explorer, ...drawReports(scene));
  // JupyterLab would take a plain Enter to mean "edit the cell". Shift-Enter still runs it.
  root.addEventListener("keydown", (event) => {
    const isModified = event.shiftKey || event.ctrlKey || event.metaKey || event.altKey;
    if (event.key === "Enter" && !isModified) event.stopPropagation();
  });
  root.style.maxWidth = `${scene.width}px`;
  el.replaceChildren(root);
}

export default { render };
