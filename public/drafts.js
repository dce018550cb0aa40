// Keeps the unsaved text of each form in the tab's storage, so that it outlives a reload or a new sign-in.

import { clearAnswer, notice } from "./answers.js";
import { draftOf, reconcile, versionField } from "./conflicts.js";
import { all, around, button, create, keyOf, nowAndAfterPatches } from "./dom.js";
import { load } from "./page.js";
import { changedNames, fieldsOf, fill, formOf, isEdited, isForRecord, release, unsavedForms } from "./values.js";

const PREFIX = "form ";

/** @returns {void} */
export function startDrafts() {
  document.addEventListener("input", (event) => {
    const form = formOf(event);
    if (form) saveDraft(form);
  });
  nowAndAfterPatches(() => {
    for (const form of all(HTMLFormElement, "form").filter(keepsDraft)) {
      if (!isEdited(form)) restoreDraft(form);
    }
  });

  let isSigningIn = false;
  document.addEventListener("click", (event) => {
    isSigningIn = Boolean(around(HTMLAnchorElement, "a[href^='/sign-in']", event));
  });
  addEventListener("beforeunload", (event) => {
    if (!isSigningIn && unsavedForms().length > 0) event.preventDefault();
  });
}

/**
 * Returns whether a form's text is kept. Beside a record's text, that is the note of an action that is always in view.
 * @param {HTMLFormElement} form
 * @returns {boolean}
 */
function keepsDraft(form) {
  return isForRecord(form) || (form.matches("[data-kind=action]:not(.confirm form)") && fieldsOf(form).size > 0);
}

/**
 * Returns where a form's draft is stored. Another user of the same tab gets none of it.
 * @param {HTMLFormElement} form
 * @returns {string}
 */
function storageKey(form) {
  return `${PREFIX}${document.querySelector(".frame")?.getAttribute("data-user")} ${keyOf(form)}`;
}

/**
 * @param {HTMLFormElement} form
 * @returns {void}
 */
export function saveDraft(form) {
  if (!keepsDraft(form)) return;
  const draft = draftOf(form);
  for (const [name, field] of fieldsOf(form)) {
    const isSecret = field.type === "password" || field.hasAttribute("data-secret");
    // A ticked box of an action is a consent, which has to be given again.
    const isChoice = !isForRecord(form) && field.type !== "text";
    if (isSecret || isChoice) delete draft.typed[name];
  }
  if (changedNames(draft.rendered, draft.typed).length === 0) return forgetDraft(form);
  const markup = form.hasAttribute("data-saved-text") ? form.innerHTML : undefined;
  sessionStorage.setItem(storageKey(form), JSON.stringify({ ...draft, markup }));
}

/**
 * @param {HTMLFormElement} form
 * @returns {void}
 */
export function forgetDraft(form) {
  sessionStorage.removeItem(storageKey(form));
}

/** @returns {void} */
export function forgetAllDrafts() {
  all(HTMLFormElement, "form").forEach(release);
  sessionStorage.clear();
}

/**
 * Drops what was typed into a form, and shows its record as it is now.
 * @param {HTMLFormElement} form
 * @returns {void}
 */
export function discardDraft(form) {
  forgetDraft(form);
  clearAnswer(form);
  form.reset();
  release(form);
  void load();
}

/**
 * @param {HTMLFormElement} form
 * @returns {void}
 */
function restoreDraft(form) {
  /** @type {import("./conflicts.js").Draft | null} */
  const draft = JSON.parse(sessionStorage.getItem(storageKey(form)) ?? "null");
  if (!draft) return;
  // The editor takes this form's text as an edit of the saved version, so it must not get a draft of an older one.
  if (form.closest("#editor") && draft.version !== versionField(form)?.value) return;
  for (const details of all(HTMLDetailsElement, "details:not(.confirm)")) details.open ||= details.contains(form);
  if (draft.version !== versionField(form)?.value) return reconcile(form, draft);
  fill(form, draft.typed);
  const discard = button("Discard it", () => discardDraft(form));
  const message = notice("warning", "Your unsaved text was restored.", create("div", { class: "actions" }, discard));
  message.setAttribute("role", "status");
  form.querySelector(":scope > .answer")?.replaceChildren(message);
}
