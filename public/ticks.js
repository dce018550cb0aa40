// Remembers which items of a list are ticked, while the list is paged, filtered and updated.

import { all, around, button, nowAndAfterPatches } from "./dom.js";
import { arrival } from "./values.js";

const BOXES = "input[name=ticked]";

/**
 * The values that are ticked, by the id of their form.
 * @type {Map<string | null, Set<string>>}
 */
const selections = new Map();

/** @returns {void} */
export function startTicks() {
  // Ticks outlive Back and a reload, but a new visit to the list starts with none.
  const storageKey = `ticks ${location.pathname}`;
  /** @type {[string, string[]][]} */
  const stored = JSON.parse((arrival() !== "navigate" && sessionStorage.getItem(storageKey)) || "[]");
  for (const [id, values] of stored) selections.set(id, new Set(values));
  addEventListener("pagehide", () => {
    sessionStorage.setItem(storageKey, JSON.stringify([...selections].map(([id, values]) => [id, [...values]])));
  });
  all(HTMLInputElement, `${BOXES}:checked`).forEach(record);
  document.addEventListener("change", (event) => {
    const box = around(HTMLInputElement, BOXES, event);
    if (!box) return;
    record(box);
    showTicks();
  });
  nowAndAfterPatches(showTicks);
}

/**
 * Adds the ticks whose boxes are not on the page to the fields that a form sends.
 * @param {HTMLFormElement} form
 * @param {URLSearchParams} fields
 * @returns {void}
 */
export function addHiddenTicks(form, fields) {
  for (const value of hiddenTicks(form)) fields.append("ticked", value);
}

/**
 * @param {HTMLFormElement} form
 * @returns {void}
 */
export function clearTicks(form) {
  selectionOf(form).clear();
  showTicks();
}

/**
 * @param {HTMLFormElement} form
 * @returns {Set<string>}
 */
function selectionOf(form) {
  const id = form.getAttribute("id");
  const selection = selections.get(id) ?? new Set();
  selections.set(id, selection);
  return selection;
}

/**
 * @param {HTMLInputElement} box
 * @returns {void}
 */
function record(box) {
  if (!box.form) return;
  if (box.checked) selectionOf(box.form).add(box.value);
  else selectionOf(box.form).delete(box.value);
}

/**
 * @param {HTMLFormElement} form
 * @returns {HTMLInputElement[]}
 */
function boxesOf(form) {
  return all(HTMLInputElement, BOXES).filter((box) => box.form === form);
}

/**
 * @param {HTMLFormElement} form
 * @returns {string[]}
 */
function hiddenTicks(form) {
  const shown = new Set(boxesOf(form).map((box) => box.value));
  return [...selectionOf(form)].filter((value) => !shown.has(value));
}

/** @returns {void} */
function showTicks() {
  for (const form of all(HTMLFormElement, "form[id][data-kind]")) {
    const selection = selectionOf(form);
    for (const box of boxesOf(form)) box.checked = selection.has(box.value);
    form.classList.toggle("has-ticks", selection.size > 0);

    const hidden = hiddenTicks(form).length;
    const words = selection.size > 0 ? `${selection.size} ticked${hidden > 0 ? `, ${hidden} not shown here` : ""}` : "";
    const count = form.querySelector(".tick-count");
    if (!count || (count.firstChild?.textContent ?? "") === words) continue;
    count.replaceChildren(...(words ? [words, button("Clear", () => clearTicks(form))] : []));
  }
}
