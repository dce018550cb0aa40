// Appends a job's output to its pane as the job prints. New output emits no event, so it is polled.

import { all, nowAndAfterPatches } from "./dom.js";
import { connection } from "./server.js";

const POLL_MS = 400;
/** The distance from the end, in pixels, within which the pane keeps scrolling to new output. */
const AUTOSCROLL_MARGIN = 40;

/** @type {WeakSet<HTMLElement>} */
const followed = new WeakSet();

/** @returns {void} */
export function startOutput() {
  nowAndAfterPatches(() => {
    for (const pane of all(HTMLElement, ".output pre").filter((pane) => !followed.has(pane))) {
      followed.add(pane);
      pane.closest(".output")?.scrollIntoView({ block: "nearest" });
      if (pane.dataset.output) void follow(pane);
    }
  });
}

/**
 * @param {HTMLElement} pane
 * @returns {Promise<void>}
 */
async function follow(pane) {
  let from = Number(pane.dataset.next);
  while (pane.isConnected) {
    const more = connection() === "open" ? await read(`${pane.dataset.output}?plain=true&from=${from}`) : undefined;
    if (more) {
      append(pane, more.text);
      from = more.next;
      if (more.complete && pane.hasAttribute("data-empty")) pane.textContent = "The job printed nothing.";
      if (more.complete) return;
    }
    await new Promise((wake) => setTimeout(wake, POLL_MS));
  }
}

/**
 * @param {string} address
 * @returns {Promise<{ text: string, next: number, complete: boolean } | undefined>}
 */
async function read(address) {
  try {
    const response = await fetch(address);
    return response.ok ? await response.json() : undefined;
  } catch {
    return undefined;
  }
}

/**
 * @param {HTMLElement} pane
 * @param {string} text
 * @returns {void}
 */
function append(pane, text) {
  if (!text) return;
  const isAtEnd = pane.scrollHeight - pane.scrollTop - pane.clientHeight < AUTOSCROLL_MARGIN;
  if (pane.hasAttribute("data-empty")) pane.textContent = "";
  pane.removeAttribute("data-empty");
  pane.append(text);
  if (isAtEnd) pane.scrollTop = pane.scrollHeight;
}
