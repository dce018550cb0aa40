// Brings one person's unsaved text together with what someone else has saved meanwhile, and loses neither.

import { clearAnswer, notice, showAnswer } from "./answers.js";
import { all, button, counterpart, create } from "./dom.js";
import { discardDraft, saveDraft } from "./drafts.js";
import { patch } from "./patch.js";
import { fetchPage } from "./server.js";
import { changedNames, fieldsOf, fill, release, renderedValues, typedValues } from "./values.js";

/** @typedef {import("./values.js").Values} Values */

/**
 * The text of a form, with what it was based on.
 * @typedef {object} Draft
 * @property {string | undefined} version
 * @property {Values} rendered
 * @property {Values} typed
 * @property {string} [markup] The content of a form with numbered rows, which another version may not have.
 */

/**
 * The draft behind each form whose conflict has been shown but not decided. Another save meets the same conflict.
 * @type {WeakMap<HTMLFormElement, Draft>}
 */
const undecidedBases = new WeakMap();

/**
 * @param {HTMLFormElement} form
 * @returns {HTMLInputElement | undefined}
 */
export function versionField(form) {
  return all(HTMLInputElement, "input[name=_version]", form)[0];
}

/**
 * @param {HTMLFormElement} form
 * @returns {Draft}
 */
export function draftOf(form) {
  const version = versionField(form)?.value;
  const undecided = undecidedBases.get(form);
  const isUndecided = undecided && undecided.version === version;
  return { version, rendered: isUndecided ? undecided.rendered : renderedValues(form), typed: typedValues(form) };
}

/**
 * Shows how a form's record has changed. It gives false if the page has no other version of the record to show.
 * @param {HTMLFormElement} form
 * @returns {Promise<boolean>}
 */
export async function showConflict(form) {
  const fetched = await fetchPage(location.href);
  const fresh = typeof fetched === "string" ? undefined : counterpart(form, fetched.page);
  const theirVersion = fresh && versionField(fresh)?.value;
  const draft = draftOf(form);
  if (typeof fetched !== "string" && draft.version && !theirVersion) {
    askAboutDeleted(form);
    return true;
  }
  if (!fresh || !theirVersion || theirVersion === draft.version) return false;

  const theirText = fresh.getAttribute("data-saved-text");
  if (theirText === null) {
    release(form);
    patch(form, fresh);
    form.reset();
    reconcile(form, draft);
  } else {
    askAboutWhole(form, theirText, theirVersion);
  }
  return true;
}

/**
 * Puts a draft of an older version into a form that shows the newer one.
 * @param {HTMLFormElement} form
 * @param {Draft} draft
 * @returns {void}
 */
export function reconcile(form, draft) {
  const version = versionField(form);
  if (!version) return;
  const theirVersion = version.value;
  const theirText = form.getAttribute("data-saved-text");
  if (theirText !== null || !theirVersion) {
    if (draft.markup) form.innerHTML = draft.markup;
    fill(form, draft.typed);
    versionField(form)?.setAttribute("value", draft.version ?? "");
    return theirVersion ? askAboutWhole(form, theirText ?? "", theirVersion) : askAboutDeleted(form);
  }

  const theirs = renderedValues(form);
  const myChanges = changedNames(draft.rendered, draft.typed);
  const theirChanges = changedNames(draft.rendered, theirs);
  const overlaps = myChanges.filter((name) => theirChanges.includes(name) && theirs[name] !== draft.typed[name]);
  fill(form, Object.fromEntries(myChanges.map((name) => [name, draft.typed[name]])));
  const changed = theirChanges.map((name) => `“${labelOf(form, name)}”`).join(", ") || "this";
  const news = `Not saved yet: another save has changed ${changed} meanwhile. `;
  if (overlaps.length === 0) {
    showAnswer(form, notice("warning", news, "The form now has that change and yours. Check it, and save again."));
    saveDraft(form);
  } else {
    // The old version stays in the form, so that a save is refused until one side has been chosen.
    version.value = draft.version ?? "";
    const takeTheirs = () => {
      fill(form, Object.fromEntries(overlaps.map((name) => [name, theirs[name]])));
      adopt(form, theirVersion);
    };
    const theirValues = overlaps.flatMap((name) => listing(`Their “${labelOf(form, name)}”`, theirs[name]));
    askWhichToKeep(form, [news, "Your text is still in the form.", ...theirValues], theirVersion, takeTheirs);
    undecidedBases.set(form, draft);
  }
}

/**
 * Offers to save a form as a new record, after its record has been deleted.
 * @param {HTMLFormElement} form
 * @returns {void}
 */
function askAboutDeleted(form) {
  const keep = button("Keep mine", () => {
    adopt(form, "");
    showAnswer(form, notice("warning", "Saving now creates it again."));
  });
  const discard = button("Discard mine", () => discardDraft(form));
  const news = "Not saved: this item has been deleted meanwhile. Your text is still in the form.";
  showAnswer(form, notice("warning", news, create("div", { class: "actions choice" }, discard, keep)));
}

/**
 * Shows the other person's whole text, for a form whose fields cannot be merged one by one.
 * @param {HTMLFormElement} form
 * @param {string} theirText
 * @param {string} theirVersion
 * @returns {void}
 */
function askAboutWhole(form, theirText, theirVersion) {
  const news = "Not saved yet: another save has changed this item meanwhile. Your text is still in the form.";
  askWhichToKeep(form, [news, ...listing("Theirs", theirText)], theirVersion, () => discardDraft(form));
}

/**
 * @param {HTMLFormElement} form
 * @param {(Node | string)[]} explanation
 * @param {string} theirVersion
 * @param {() => void} takeTheirs
 * @returns {void}
 */
function askWhichToKeep(form, explanation, theirVersion, takeTheirs) {
  const keepMine = () => {
    adopt(form, theirVersion);
    showAnswer(form, notice("warning", "Saving now replaces their version with yours."));
  };
  const choices = [button("Take theirs", takeTheirs), button("Keep mine", keepMine)];
  showAnswer(form, notice("warning", ...explanation, create("div", { class: "actions choice" }, ...choices)));
}

/**
 * Bases a form on the version that its reader has now seen.
 * @param {HTMLFormElement} form
 * @param {string} version
 * @returns {void}
 */
function adopt(form, version) {
  versionField(form)?.setAttribute("value", version);
  undecidedBases.delete(form);
  saveDraft(form);
  clearAnswer(form);
}

/**
 * @param {string} title
 * @param {string} text
 * @returns {HTMLElement[]}
 */
function listing(title, text) {
  const content = create("pre", { class: "command", tabindex: "0" }, text || "(empty)");
  return [create("b", { class: "listing" }, title), content];
}

/**
 * @param {HTMLFormElement} form
 * @param {string} name
 * @returns {string}
 */
function labelOf(form, name) {
  const field = fieldsOf(form).get(name);
  const label = field?.labels?.[0];
  const words = label && document.createTreeWalker(label, NodeFilter.SHOW_TEXT).nextNode()?.textContent?.trim();
  return words || field?.getAttribute("aria-label") || name;
}
