// Suggests as the reader types into the search box. The `/` key focuses it from anywhere but another field.

import { all, around } from "./dom.js";
import { call } from "./server.js";

/** @returns {void} */
export function startJumpBox() {
  const [input] = all(HTMLInputElement, ".jump input");
  if (!input) return;
  input.addEventListener("input", () => void suggest(input));
  input.form?.addEventListener("keydown", (event) => handleKey(input, event));
  addEventListener("pagehide", () => clear(input));
  document.addEventListener("keydown", (event) => {
    if (event.key !== "/" || around(HTMLElement, "input, textarea, select", event)) return;
    event.preventDefault();
    input.focus();
  });
}

/**
 * @param {HTMLInputElement} input
 * @returns {Promise<void>}
 */
async function suggest(input) {
  const typed = input.value;
  /** @type {string | undefined} */
  const links = await call("suggest", typed);
  if (input.value !== typed) return;
  removeSuggestions();
  input.insertAdjacentHTML("afterend", links ?? "");
}

/**
 * @param {HTMLInputElement} input
 * @param {KeyboardEvent} event
 * @returns {void}
 */
function handleKey(input, event) {
  if (event.key === "Escape") return clear(input);
  if (event.key !== "ArrowDown" && event.key !== "ArrowUp") return;
  event.preventDefault();
  const focused = document.activeElement;
  const next = event.key === "ArrowDown" ? focused?.nextElementSibling : focused?.previousElementSibling;
  if (next instanceof HTMLElement) next.focus();
}

/**
 * @param {HTMLInputElement} input
 * @returns {void}
 */
function clear(input) {
  input.value = "";
  removeSuggestions();
}

/** @returns {void} */
function removeSuggestions() {
  for (const link of document.querySelectorAll(".jump a")) link.remove();
}
