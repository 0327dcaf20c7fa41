// Tabs, buttons, menus and sliders. A control that the next frame has too is updated and not
// replaced, so that it keeps the focus and a slider can be dragged.

import { consume, html, isModified } from "./dom.js";

const MOST_BUTTON_LETTERS = 48;

function kindOf(control) {
  if (!control.options) return control.reading ? "slider" : "number";
  return control.options.map(({ label }) => label).join("").length > MOST_BUTTON_LETTERS ? "menu" : "buttons";
}

function makeButtons({ options }, choose) {
  let current = options;
  const nodes = options.map(({ label }, number) => {
    const button = html("button", { type: "button" }, label);
    button.addEventListener("click", () => choose(current[number].sets));
    return button;
  });
  function show(control) {
    current = control.options;
    for (const [number, button] of nodes.entries())
      button.setAttribute("aria-pressed", current[number].is_chosen);
  }
  return { nodes, show };
}

function makeMenu({ name, options }, choose) {
  let current = options;
  const menu = html(
    "select",
    { "aria-label": name },
    options.map(({ label }) => html("option", {}, label)),
  );
  menu.addEventListener("change", () => choose(current[menu.selectedIndex].sets));
  function show(control) {
    current = control.options;
    menu.selectedIndex = current.findIndex((option) => option.is_chosen);
  }
  return { nodes: [menu], show };
}

function makeRange(first, choose) {
  let current = first;
  const input = html("input", { type: first.reading ? "range" : "number", min: 0, "aria-label": first.name });
  const reading = html("span", { class: "pg-reading" });
  input.addEventListener("input", () => {
    if (!Number.isInteger(input.valueAsNumber)) return;
    const value = Math.min(Math.max(input.valueAsNumber, 0), current.last);
    choose({ ...current.sets, [current.key]: value * current.scale });
  });
  function show(control, isLatest) {
    current = control;
    input.max = control.last;
    // If a newer frame is still to come, the reader has moved the control since, so it is left alone.
    if (isLatest) input.value = control.value;
    reading.textContent = control.reading || `0 to ${control.last}`;
  }
  return { nodes: [input, reading], show };
}

export function makeControls(choose) {
  const node = html("div", { class: "pg-controls" });
  let made = new Map();

  function make(control) {
    const maker = { buttons: makeButtons, menu: makeMenu }[kindOf(control)] ?? makeRange;
    const { nodes, show } = maker(control, choose);
    const title = html("span", { class: "pg-quiet" }, control.name);
    return {
      node: html("div", { class: "pg-control", role: "group", "aria-label": control.name }, title, nodes),
      show,
    };
  }

  function show(controls, isLatest) {
    const before = made;
    made = new Map();
    for (const control of controls) {
      const key = JSON.stringify([control.name, kindOf(control), control.options?.map(({ label }) => label)]);
      made.set(key, before.get(key) ?? make(control));
      made.get(key).show(control, isLatest);
    }
    for (const [key, old] of before) if (!made.has(key)) old.node.remove();
    for (const [place, wanted] of [...made.values()].entries()) {
      if (node.children[place] !== wanted.node) node.insertBefore(wanted.node, node.children[place] ?? null);
    }
  }

  return { node, show };
}

export function makeTabs(views, choose) {
  const tabs = views.map((view, number) => {
    const tab = html("button", { type: "button", role: "tab" }, view[0].toUpperCase() + view.slice(1));
    tab.addEventListener("click", () => choose({ view }));
    tab.addEventListener("keydown", (event) => {
      const move = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
      if (!move || isModified(event)) return;
      const next = tabs.at((number + move) % tabs.length);
      next.focus();
      next.click();
      consume(event);
    });
    return tab;
  });
  function show(current) {
    for (const [number, tab] of tabs.entries()) {
      tab.setAttribute("aria-selected", views[number] === current);
      tab.tabIndex = views[number] === current ? 0 : -1;
    }
  }
  return { node: html("div", { class: "pg-tabs", role: "tablist" }, tabs), show };
}
