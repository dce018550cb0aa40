// Closes an open question on Escape or on a click elsewhere, and keeps a double click from answering it.

import { all, around } from "./dom.js";
import { guardPointer } from "./pointer.js";

/** @returns {void} */
export function startConfirmations() {
  const openQuestions = () => all(HTMLDetailsElement, ".confirm[open]");
  document.addEventListener("click", (event) => {
    const question = around(HTMLElement, ".confirm > summary", event)?.parentElement;
    if (question instanceof HTMLDetailsElement) {
      event.preventDefault();
      guardPointer(() => (question.open = !question.open));
    }
    for (const other of openQuestions()) other.open = event.composedPath().includes(other);
  });
  document.addEventListener("keydown", (event) => {
    if (event.key !== "Escape") return;
    for (const question of openQuestions()) {
      question.open = false;
      question.querySelector("summary")?.focus();
    }
  });
}
