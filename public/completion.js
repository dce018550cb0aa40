// Offers completions in the inputs for selectors and for fact paths.

import { around, create } from "./dom.js";
import { call } from "./server.js";

const FACT_PREFIX = "facts.";

/** @returns {void} */
export function startCompletion() {
  document.body.append(create("datalist", { id: "selectors" }), create("datalist", { id: "fact-paths" }));
  document.addEventListener("focusin", complete);
  document.addEventListener("input", complete);
}

/**
 * @param {Event} event
 * @returns {Promise<void>}
 */
async function complete(event) {
  const input = around(HTMLInputElement, "[list=selectors], [list=fact-paths]", event);
  if (!input) return;
  const typed = input.value;
  const isFactPath = input.getAttribute("list") === "fact-paths";
  /** @type {string[] | undefined} */
  const selectors = await call("complete", isFactPath ? FACT_PREFIX + typed : typed);
  if (!selectors || input.value !== typed) return;
  const values = isFactPath ? selectors.map((text) => text.slice(FACT_PREFIX.length).replace(/ = $/, "")) : selectors;
  input.list?.replaceChildren(...values.map((value) => create("option", { value })));
}
