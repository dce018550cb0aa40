// Shows the answer to a form where its button is, or as a toast once that form has gone.

import { button, create } from "./dom.js";
import { guardPointer } from "./pointer.js";
import { formOf } from "./values.js";

const TOAST_MS = 8000;
const STORAGE_KEY = "answer";

/** @returns {void} */
export function startAnswers() {
  document.body.append(create("div", { class: "toasts" }));
  const carried = sessionStorage.getItem(STORAGE_KEY);
  sessionStorage.removeItem(STORAGE_KEY);
  if (carried) showToast(parseAnswer(carried));
  // An answer is about the values that were sent. One that shows a new secret, or awaits a choice, has to stay.
  document.addEventListener("input", (event) => {
    const form = formOf(event);
    // A field inside an answer is part of the reply to it.
    if (event.target instanceof Element && event.target.closest(".answer")) return;
    if (form && !form.querySelector(".answer :is(.good .command, .choice)")) clearAnswer(form);
  });
}

/**
 * Parses an answer that the server has rendered.
 * @param {string} html
 * @returns {Element | null}
 */
export function parseAnswer(html) {
  return new DOMParser().parseFromString(html, "text/html").body.firstElementChild;
}

/**
 * @param {"bad" | "warning"} tone
 * @param {(Node | string)[]} content
 * @returns {HTMLElement}
 */
export function notice(tone, ...content) {
  return create("div", { class: `notice ${tone}`, role: "alert" }, create("div", {}, ...content));
}

/** @returns {HTMLElement} */
export function unreachable() {
  return notice("bad", "The server cannot be reached. What you have typed is kept, so try again in a moment.");
}

/**
 * @param {HTMLFormElement} form
 * @param {Element | null} answer
 * @returns {void}
 */
export function showAnswer(form, answer) {
  if (!answer) return;
  const place = form.querySelector(":scope > .answer");
  // A form that is only buttons makes room just for a question, or for a refusal where that moves no row or heading.
  const isOnlyButtons = form.matches("[data-kind=action]:not(.confirm form)");
  const hasOwnRow = !isOnlyButtons || form.matches(".way");
  const hasRoom = hasOwnRow || hasButton(answer) || (answer.matches(".bad") && !form.closest("td, .page-head"));
  if (!place || !hasRoom || !form.checkVisibility()) return showToast(answer);
  guardPointer(() => {
    place.replaceChildren(answer);
    place.scrollIntoView({ block: "nearest" });
  });
}

/**
 * @param {Element} answer
 * @returns {boolean}
 */
function hasButton(answer) {
  return answer.querySelector("button") !== null;
}

/**
 * @param {HTMLFormElement} form
 * @returns {void}
 */
export function clearAnswer(form) {
  form.querySelector(":scope > .answer")?.replaceChildren();
}

/**
 * Shows an answer at the edge of the window, in place of the last one. Only plain good news goes by itself.
 * @param {Element | null} answer
 * @returns {void}
 */
export function showToast(answer) {
  if (!answer) return;
  const dismiss = button("×", () => answer.remove());
  dismiss.setAttribute("class", "plain");
  dismiss.setAttribute("aria-label", "Dismiss");
  answer.append(dismiss);
  clearToasts();
  document.querySelector(".toasts")?.append(answer);
  if (answer.matches(".good:not(:has(.details))")) setTimeout(() => answer.remove(), TOAST_MS);
}

/**
 * Removes the toasts, except one with a secret that cannot be shown again.
 * @returns {void}
 */
export function clearToasts() {
  for (const toast of document.querySelectorAll(".toasts > :not(.good:has(.command))")) toast.remove();
}

/**
 * Keeps an answer for the page that is about to load.
 * @param {string} html
 * @returns {void}
 */
export function carryAnswer(html) {
  sessionStorage.setItem(STORAGE_KEY, html);
}
