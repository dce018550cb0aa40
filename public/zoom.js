// Zooms the timeline to the span that is dragged across its lanes.

import { around, create } from "./dom.js";
import { navigate } from "./navigation.js";

/** The shortest drag that zooms, as a fraction of the axis. Anything shorter is a click. */
const MIN_DRAG = 0.008;
const MIN_SPAN_MS = 10_000;

/** @returns {void} */
export function startZoom() {
  document.addEventListener("pointerdown", (event) => {
    const lanes = around(HTMLElement, ".zoomable", event);
    const ruler = lanes?.querySelector(".ruler");
    if (lanes && ruler && event.button === 0 && event.clientX >= ruler.getBoundingClientRect().left) {
      drag(lanes, ruler, event);
    }
  });
}

/**
 * @param {HTMLElement} lanes
 * @param {Element} ruler
 * @param {PointerEvent} press
 * @returns {void}
 */
function drag(lanes, ruler, press) {
  const { left, width } = ruler.getBoundingClientRect();
  const from = Date.parse(lanes.dataset.from ?? "");
  const length = Date.parse(lanes.dataset.to ?? "") - from;
  const share = (/** @type {PointerEvent} */ event) => Math.min(1, Math.max(0, (event.clientX - left) / width));
  const span = (/** @type {PointerEvent} */ event) => [share(press), share(event)].sort((one, other) => one - other);
  const band = create("i", { class: "band" });
  const listening = new AbortController();
  const options = { signal: listening.signal };

  /** @param {PointerEvent} event */
  const move = (event) => {
    const [start, end] = span(event);
    band.style.left = `${start * 100}%`;
    band.style.width = `${(end - start) * 100}%`;
    if (end - start > MIN_DRAG && !band.isConnected) ruler.append(band);
  };
  const stop = () => {
    listening.abort();
    band.remove();
  };
  /** @param {PointerEvent} event */
  const finish = (event) => {
    stop();
    const [start, end] = span(event);
    if (end - start > MIN_DRAG) zoomTo(from + start * length, from + end * length);
  };
  addEventListener("pointermove", move, options);
  addEventListener("pointerup", finish, options);
  addEventListener("pointercancel", stop, options);
}

/**
 * @param {number} from
 * @param {number} to
 * @returns {void}
 */
function zoomTo(from, to) {
  const instant = (/** @type {number} */ time) => new Date(time).toISOString().replace(/\.\d+/, "");
  const address = new URL(location.href);
  address.searchParams.delete("minutes");
  address.searchParams.set("from", instant(from));
  address.searchParams.set("to", instant(Math.max(to, from + MIN_SPAN_MS)));
  void navigate(address.href, true);
}
