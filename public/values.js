// Reads and writes what is typed in a form, and knows which forms have been edited.

import { all, nowAndAfterPatches } from "./dom.js";

/** @typedef {HTMLInputElement | HTMLTextAreaElement | HTMLSelectElement} Field */
/** @typedef {Record<string, string>} Values */

/**
 * The fields that a person may have changed since their form was last used.
 * @type {WeakSet<Field>}
 */
const touched = new WeakSet();

/** @returns {void} */
export function startValues() {
  // What was typed before this script loaded counts too. After Back, the values are the browser's own doing.
  for (const form of all(HTMLFormElement, "form")) {
    if (arrival() === "back_forward") form.reset();
    else touch(form);
  }
  document.addEventListener("input", (event) => {
    const form = formOf(event);
    if (form) touch(form);
  });
  // This stops the browser from refilling a form after Back, when the page may show another state of its record.
  nowAndAfterPatches(() => {
    for (const form of all(HTMLFormElement, "form:not(.gate form)")) form.setAttribute("autocomplete", "off");
  });
}

/**
 * Returns how the browser came to this page.
 * @returns {NavigationTimingType}
 */
export function arrival() {
  const [entry] = performance.getEntriesByType("navigation");
  return entry instanceof PerformanceNavigationTiming ? entry.type : "navigate";
}

/**
 * Returns the form of the field that an event comes from.
 * @param {Event} event
 * @returns {HTMLFormElement | undefined}
 */
export function formOf({ target }) {
  return isField(target) ? (target.form ?? undefined) : undefined;
}

/**
 * Returns whether something is a field that a person fills in. A tick is not, since it selects an item of a list.
 * @param {unknown} element
 * @returns {element is Field}
 */
function isField(element) {
  if (element instanceof HTMLInputElement) return element.type !== "hidden" && element.name !== "ticked";
  return element instanceof HTMLTextAreaElement || element instanceof HTMLSelectElement;
}

/**
 * @param {Field} field
 * @returns {field is HTMLInputElement & { type: "checkbox" | "radio" }}
 */
function isBox(field) {
  return field.type === "checkbox" || field.type === "radio";
}

/**
 * Returns a form's fields by name. Boxes can share a name, so each has its value in its name too.
 * @param {HTMLFormElement} form
 * @returns {Map<string, Field>}
 */
export function fieldsOf(form) {
  const fields = [...form.elements].filter(isField).filter((field) => field.name);
  return new Map(fields.map((field) => [isBox(field) ? `${field.name}=${field.value}` : field.name, field]));
}

/**
 * Returns what a form holds now.
 * @param {HTMLFormElement} form
 * @returns {Values}
 */
export function typedValues(form) {
  return valuesBy(form, (field) => (isBox(field) ? String(field.checked) : field.value));
}

/**
 * Returns what the server put in a form.
 * @param {HTMLFormElement} form
 * @returns {Values}
 */
export function renderedValues(form) {
  return valuesBy(form, (field) => {
    if (field instanceof HTMLSelectElement) {
      return ([...field.options].find((option) => option.defaultSelected) ?? field.options[0])?.value ?? "";
    }
    return isBox(field) ? String(field.defaultChecked) : field.defaultValue;
  });
}

/**
 * @param {HTMLFormElement} form
 * @param {(field: Field) => string} read
 * @returns {Values}
 */
function valuesBy(form, read) {
  return Object.fromEntries([...fieldsOf(form)].map(([name, field]) => [name, read(field)]));
}

/**
 * Puts values into the fields that have their names, as if they had been typed.
 * @param {HTMLFormElement} form
 * @param {Values} values
 * @returns {void}
 */
export function fill(form, values) {
  for (const [name, field] of fieldsOf(form)) {
    if (!(name in values)) continue;
    if (isBox(field)) field.checked = values[name] === "true";
    else field.value = values[name];
  }
  touch(form);
}

/**
 * Returns the names of the values in `after` that are not as in `before`.
 * @param {Values} before
 * @param {Values} after
 * @returns {string[]}
 */
export function changedNames(before, after) {
  return Object.keys(after).filter((name) => after[name] !== before[name]);
}

/**
 * @param {HTMLFormElement} form
 * @returns {boolean}
 */
export function differsFromRendered(form) {
  return changedNames(renderedValues(form), typedValues(form)).length > 0;
}

/**
 * Returns whether a form holds something that a person has typed and not yet used.
 * @param {HTMLFormElement} form
 * @returns {boolean}
 */
export function isEdited(form) {
  return [...fieldsOf(form).values()].some((field) => touched.has(field)) && differsFromRendered(form);
}

/**
 * Returns whether a form is for a record, whose text is worth a draft and a question before leaving.
 * @param {HTMLFormElement} form
 * @returns {boolean}
 */
export function isForRecord(form) {
  return ["edit", "create"].includes(form.getAttribute("data-kind") ?? "");
}

/** @returns {HTMLFormElement[]} */
export function unsavedForms() {
  return all(HTMLFormElement, "form").filter((form) => isForRecord(form) && isEdited(form));
}

/**
 * @param {HTMLFormElement} form
 * @returns {void}
 */
function touch(form) {
  for (const field of fieldsOf(form).values()) touched.add(field);
}

/**
 * Lets the next update replace what a form holds.
 * @param {HTMLFormElement} form
 * @returns {void}
 */
export function release(form) {
  for (const field of fieldsOf(form).values()) touched.delete(field);
}
