// A painted drawing that responds to the pointer and the keys.

import { cellTarget } from "./cells.js";
import { boxPath, consume, isModified, svg } from "./dom.js";
import { paint } from "./paint.js";
import { spotTarget } from "./spots.js";

/** `reader` has `say`, `choose` and `zoom`, and the `cursors` that the keyboard left in earlier frames. */
export async function makeStage(frame, reader) {
  const making = frame.drawing.regions.map((region) =>
    region.cells ? cellTarget(frame, region.name, region.cells) : spotTarget(frame, region),
  );
  const targets = (await Promise.all(making)).filter(({ size }) => size > 0);
  const [veil, rings, cursor] = ["veil", "rings", "cursor"].map((part) =>
    svg("path", { class: `pg-${part}` }),
  );
  const picture = paint(frame.drawing);
  let pointed = null;
  let litKeys = "";

  function point(target, place) {
    pointed = target ? target.describe(place) : null;
    cursor.setAttribute("d", pointed ? boxPath(pointed.box) : "");
    picture.classList.toggle("pg-clickable", Boolean(pointed?.sets));
    reader.say(pointed?.text);
    const keys = pointed?.lights ?? [];
    if (keys.join() === litKeys) return;
    litKeys = keys.join();
    const lit = targets.map((each) => each.lit(new Set(keys)));
    veil.setAttribute("d", lit.map((each) => each.veil).join(""));
    rings.setAttribute("d", lit.flatMap((each) => each.rings.map(boxPath)).join(""));
  }

  function followPointer(event) {
    const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform(
      picture.getScreenCTM().inverse(),
    );
    for (const target of targets) {
      const place = target.at(x, y);
      if (place === null) continue;
      if (event.type === "click") reader.cursors.set(target.name, place);
      return point(target, place);
    }
    point(null);
  }

  function makeTabStop(target) {
    const [x, y, right, bottom] = target.bounds;
    const attributes = { class: "pg-region", tabindex: 0, role: "application", "aria-label": target.name };
    const stop = svg("rect", { ...attributes, x, y, width: right - x, height: bottom - y });
    const place = () => Math.min(reader.cursors.get(target.name) ?? 0, target.size - 1);
    stop.addEventListener("focus", () => stop.matches(":focus-visible") && point(target, place()));
    stop.addEventListener("blur", () => stop.isConnected && point(null));
    stop.addEventListener("keydown", (event) => {
      if (isModified(event)) return;
      const moved = target.step(place(), event.key);
      const zoom = { "+": 1, "=": 1, "-": -1 }[event.key];
      if (moved !== null) {
        reader.cursors.set(target.name, moved);
        point(target, moved);
      } else if (event.key === "Enter" || event.key === " ") reader.choose(target.describe(place()).sets);
      else if (zoom) reader.zoom(zoom, target.describe(place()).sets);
      else if (event.key === "Escape") stop.blur();
      else return;
      consume(event);
    });
    return stop;
  }

  picture.append(veil, rings, cursor, ...targets.map(makeTabStop));
  picture.addEventListener("pointermove", followPointer);
  picture.addEventListener("pointerleave", () => point(null));
  picture.addEventListener("click", (event) => {
    followPointer(event);
    reader.choose(pointed?.sets);
  });
  return picture;
}
