// The widget: it holds the reader's choice, and shows the frame that the kernel draws for it (see frame.py).

import { makeControls, makeTabs } from "./controls.js";
import { html, isModified, uniqueId } from "./dom.js";
import { makeListing } from "./listing.js";
import { makeStage } from "./stage.js";

const KEPT_FRAMES = 64;
const PATIENCE_MS = 1500;
const WAITING = "Waiting for the kernel, which draws each frame. It answers once it has finished other work.";

// The tab on which each kernel's inspector was when it left the page, so that running its cell again
// comes back to it. Each widget has its own copy of this module.
const lastTabs = (globalThis[Symbol.for("playground.lastTabs")] ??= new Map());

/** Asks for one frame at a time. Choices made meanwhile collapse into the latest. */
function makeFetcher(model, receive) {
  const frames = new Map();
  let [asked, wanted] = [null, null];

  function fetchWanted() {
    if (frames.has(wanted)) {
      // With no id it needs no answer. pg.explore opens its next inspector at the same choice.
      model.send({ choice: JSON.parse(wanted) });
      return receive({ frame: frames.get(wanted) }, true);
    }
    if (asked) return;
    asked = { id: uniqueId(), key: wanted };
    model.send({ id: asked.id, choice: JSON.parse(wanted) });
  }

  function onAnswer(answer) {
    if (answer.id !== asked?.id) return;
    const { key } = asked;
    asked = null;
    if (answer.frame) frames.set(key, answer.frame);
    if (frames.size > KEPT_FRAMES) frames.delete(frames.keys().next().value);
    if (key === wanted || !frames.has(wanted)) receive(answer, key === wanted);
    if (key !== wanted) fetchWanted();
  }

  frames.set(JSON.stringify(JSON.parse(model.get("first_choice"))), model.get("first_frame"));
  model.on("msg:custom", onAnswer);
  return {
    fetch(choice) {
      wanted = JSON.stringify(choice);
      fetchWanted();
    },
    stop: () => model.off("msg:custom", onAnswer),
  };
}

function makeFinding(finding) {
  const [headline, ...details] = finding.split("\n");
  return html(
    "pre",
    { class: "pg-finding" },
    html("b", {}, headline),
    details.map((line) => `\n${line}`),
  );
}

function render({ model, el }) {
  const choice = JSON.parse(model.get("first_choice"));
  let frame = JSON.parse(model.get("first_frame"));
  let [latest, impatience] = [null, null];
  const [title, caption, stage, ending] = ["title", "caption", "stage", "ending"].map((part) =>
    html("div", { class: `pg-${part}` }),
  );
  const readout = html("div", { class: "pg-readout", role: "status" });
  const fetcher = makeFetcher(model, receive);
  const reader = {
    cursors: new Map(),
    say: (text) =>
      readout.replaceChildren(html("div", text ? {} : { class: "pg-quiet" }, text || frame.hint)),
    remember: (changes) => Object.assign(choice, changes),
    choose(changes) {
      if (!changes) return;
      root.setAttribute("aria-busy", true);
      clearTimeout(impatience);
      impatience = setTimeout(() => reader.say(WAITING), PATIENCE_MS);
      fetcher.fetch(reader.remember(changes));
    },
    zoom(levels, changes) {
      const slider = frame.controls.find(({ key }) => key === "zoom");
      if (slider)
        reader.choose({ ...changes, zoom: Math.min(Math.max(slider.value + levels, 0), slider.last) });
    },
  };
  const tabs = makeTabs(frame.views, reader.choose);
  const controls = makeControls(reader.choose);
  const header = frame.title ? [html("div", { class: "pg-header" }, title, tabs.node)] : [];
  const root = html(
    "div",
    { class: "pg-inspector", "aria-busy": true },
    header,
    controls.node,
    caption,
    readout,
    stage,
    ending,
  );

  async function receive(answer, isLatest) {
    latest = answer;
    if (isLatest) clearTimeout(impatience);
    if (answer.frame) {
      const next = JSON.parse(answer.frame);
      const listing = next.listing && makeListing(next.listing, reader);
      const picture = listing ? listing.node : await makeStage(next, reader);
      // Another frame may have overtaken this one while its cells were inflating.
      if (answer !== latest) return;
      show(next, picture, isLatest);
      listing?.settle();
    } else {
      reader.say(answer.problem);
    }
    root.setAttribute("aria-busy", !isLatest);
  }

  function show(next, picture, isLatest) {
    frame = next;
    const active = root.getRootNode().activeElement;
    const focused = stage.contains(active) && active.getAttribute("aria-label");
    const [name, ...geometry] = frame.title.split(":");
    title.replaceChildren(html("b", {}, name), `:${geometry}`);
    tabs.show(frame.view);
    controls.show(frame.controls, isLatest);
    caption.textContent = frame.caption;
    stage.replaceChildren(picture);
    const notes = frame.notes.map((note) => html("div", { class: "pg-note" }, note));
    ending.replaceChildren(...notes, ...frame.findings.map(makeFinding));
    reader.say();
    if (!focused) return;
    const stops = [...stage.querySelectorAll("[tabindex]")];
    (stops.find((stop) => stop.getAttribute("aria-label") === focused) ?? stops[0])?.focus({
      preventScroll: true,
    });
  }

  // Plain keys belong to the controls, not to JupyterLab's shortcuts. Shift-Enter still runs the cell.
  root.dataset.lmSuppressShortcuts = "";
  root.addEventListener(
    "keydown",
    (event) => root.toggleAttribute("data-lm-suppress-shortcuts", !isModified(event)),
    true,
  );
  root.style.maxWidth = `${frame.drawing.width}px`;
  el.replaceChildren(root);
  fetcher.fetch(choice);

  const [kernel, firstView] = [frame.title.split(":")[0], frame.view];
  const { openedOn, ...tab } = lastTabs.get(kernel) ?? {};
  lastTabs.delete(kernel);
  if (openedOn === firstView && tab.view !== firstView && frame.views.includes(tab.view)) reader.choose(tab);
  return () => {
    lastTabs.set(kernel, { openedOn: firstView, view: choice.view, language: choice.language });
    fetcher.stop();
  };
}

export default { render };
