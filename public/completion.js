// Offers completions in the inputs for selectors, fact paths and queries.

import { around, create } from "./dom.js";
import { call } from "./server.js";

const FACT_PREFIX = "facts.";

/** @returns {void} */
export function startCompletion() {
  document.body.append(...["selectors", "fact-paths", "queries"].map((id) => create("datalist", { id })));
  document.addEventListener("focusin", complete);
  document.addEventListener("input", complete);
}

/**
 * @param {Event} event
 * @returns {Promise<void>}
 */
async function complete(event) {
  const input = around(HTMLInputElement, "[list=selectors], [list=fact-paths], [list=queries]", event);
  if (!input) return;
  const typed = input.value;
  const isFactPath = input.getAttribute("list") === "fact-paths";
  const name = input.getAttribute("list") === "queries" ? "complete-query" : "complete";
  /** @type {string[] | undefined} */
  const selectors = await call(name, isFactPath ? FACT_PREFIX + typed : typed);
  if (!selectors || input.value !== typed) return;
  const values = isFactPath ? selectors.map((text) => text.slice(FACT_PREFIX.length).replace(/ = $/, "")) : selectors;
  input.list?.replaceChildren(...values.map((value) => create("option", { value })));
}
