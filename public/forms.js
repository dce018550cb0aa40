// Sends forms without leaving the page, each at most once at a time.

import { carryAnswer, clearAnswer, clearToasts, notice, parseAnswer, showAnswer, unreachable } from "./answers.js";
import { showConflict } from "./conflicts.js";
import { all, around, create } from "./dom.js";
import { forgetAllDrafts, forgetDraft } from "./drafts.js";
import { isThisPage } from "./navigation.js";
import { load } from "./page.js";
import { GUARD_MS, suspend } from "./pointer.js";
import { setConnection } from "./server.js";
import { addHiddenTicks, clearTicks } from "./ticks.js";
import { changedNames, formOf, isEdited, release, typedValues } from "./values.js";

const PRECONDITION_FAILED = 412;
/** The statuses of a refusal which says that the page is out of date. */
const OUTDATED_STATUSES = [404, 409, PRECONDITION_FAILED];

/**
 * What the server says about a form.
 * @typedef {object} Outcome
 * @property {string} html
 * @property {boolean} is_done
 * @property {boolean} is_signed_out
 * @property {string | null} location
 */

/** Forms are sent one after another, so that their answers come in order. */
let lastSubmit = Promise.resolve();
/**
 * The last submit of each form that was done or refused. A refusal may have brought the form up to date, so that a
 * second click would act on something that nobody has read.
 * @type {WeakMap<HTMLFormElement, { at: number, label: string | null | undefined, isUnchanged: () => boolean }>}
 */
const lastResults = new WeakMap();

/** @returns {void} */
export function startForms() {
  document.addEventListener("submit", (event) => {
    const form = around(HTMLFormElement, "form[data-kind]", event);
    if (!form) return;
    event.preventDefault();
    // Enter presses a form's first button even if that is hidden, as it is where Enter must do nothing.
    if (event.submitter?.checkVisibility() && !isRepeat(form, event.submitter)) submit(form, event.submitter);
  });
  document.addEventListener("change", (event) => {
    const form = formOf(event);
    const [update] = form ? all(HTMLButtonElement, "[data-on-change]", form) : [];
    if (update) form?.requestSubmit(update);
  });
  // A page that Back brings out of the browser's memory can still be waiting for the navigation that left it.
  addEventListener("pageshow", (event) => {
    if (event.persisted) for (const form of all(HTMLFormElement, "form")) form.removeAttribute("aria-busy");
  });
}

/**
 * Returns whether a submit is only the second half of a double click, or of a double Enter.
 * @param {HTMLFormElement} form
 * @param {HTMLElement | null} pressed
 * @returns {boolean}
 */
function isRepeat(form, pressed) {
  const last = lastResults.get(form);
  const followsAtOnce = last && last.label === pressed?.textContent && Date.now() - last.at < GUARD_MS * 0.9;
  return form.hasAttribute("aria-busy") || Boolean(followsAtOnce && (last.isUnchanged() || !isEdited(form)));
}

/**
 * @param {HTMLFormElement} form
 * @param {HTMLElement | null} pressed
 * @returns {void}
 */
function submit(form, pressed) {
  const fields = new URLSearchParams([...new FormData(form, pressed)].map(([name, value]) => [name, String(value)]));
  addHiddenTicks(form, fields);
  const sent = typedValues(form);
  // A preview that a change sets off must not swallow the click that ended the change.
  const isWaitedFor = !pressed?.hasAttribute("data-on-change");
  if (isWaitedFor) form.setAttribute("aria-busy", "true");

  const run = async () => {
    const response = await send(form, fields);
    clearAnswer(form);
    clearToasts();
    const isUnchanged = () => changedNames(sent, typedValues(form)).length === 0;
    const addressBefore = location.href;
    const isLeaving = await handle(form, response, isUnchanged);
    // A click that began before this preview appeared must not start what it shows.
    if (!isWaitedFor && location.href !== addressBefore) {
      for (const button of all(HTMLButtonElement, "[data-on-change] ~ button", document)) suspend(button);
    }
    if (isWaitedFor && response && (response.outcome.is_done || OUTDATED_STATUSES.includes(response.status))) {
      lastResults.set(form, { at: Date.now(), label: pressed?.textContent, isUnchanged });
      suspend(pressed);
    }
    // If the reader declines to leave, the form has to work again.
    if (isLeaving) setTimeout(() => form.removeAttribute("aria-busy"), 5 * GUARD_MS);
    else if (isWaitedFor) form.removeAttribute("aria-busy");
  };
  lastSubmit = lastSubmit.then(run, run);
}

/**
 * Posts a form. It gives `undefined` if no answer of the server's own comes back.
 * @param {HTMLFormElement} form
 * @param {URLSearchParams} fields
 * @returns {Promise<{ status: number, outcome: Outcome } | undefined>}
 */
async function send(form, fields) {
  try {
    const response = await fetch(form.getAttribute("action") ?? "", { method: "POST", body: fields });
    const body = await response.json();
    // A request that is refused before it reaches its action gets the API's problem document.
    const html = body.html ?? notice("bad", body.detail).outerHTML;
    return { status: response.status, outcome: { location: null, ...body, html } };
  } catch {
    return undefined;
  }
}

/**
 * Shows the result of a submit. It gives whether the browser is leaving the page.
 * @param {HTMLFormElement} form
 * @param {{ status: number, outcome: Outcome } | undefined} response
 * @param {() => boolean} isUnchanged Says whether the form still holds what was sent.
 * @returns {Promise<boolean>}
 */
async function handle(form, response, isUnchanged) {
  if (!response) {
    showAnswer(form, unreachable());
    return false;
  }
  const { html, is_done: isDone, is_signed_out: isSignedOut, location: address } = response.outcome;
  if (isSignedOut) {
    setConnection("signed-out");
    showAnswer(form, signedOut());
    return false;
  }
  if (response.status === PRECONDITION_FAILED && (await showConflict(form))) return false;

  const finish = () => {
    if (isDone && isUnchanged()) clear(form);
  };
  if (address && !isThisPage(address)) {
    finish();
    if (form.getAttribute("action") === "/actions/sign-out") forgetAllDrafts();
    carryAnswer(html);
    location.assign(address);
    return true;
  }
  // A preview, or a mistake in what was typed, says nothing new about the rest of the page.
  const isNews = isDone || address || OUTDATED_STATUSES.includes(response.status);
  if (isDone) clearTicks(form);
  if (isNews) {
    const before = () => {
      finish();
      // An open question holds what it showed. After an answer, it has to show what is there now.
      form.closest(".confirm")?.removeAttribute("open");
    };
    const wasOpen = form.closest(".confirm[open]");
    const record = isDone ? "replaceState" : "pushState";
    if (!(await load({ address: address ?? undefined, record, before }))) finish();
    if (!isDone) wasOpen?.setAttribute("open", "");
  }
  showAnswer(form, parseAnswer(html));
  return false;
}

/**
 * Lets go of the text that a form held, once it has been used.
 * @param {HTMLFormElement} form
 * @returns {void}
 */
function clear(form) {
  release(form);
  forgetDraft(form);
}

/** @returns {HTMLElement} */
function signedOut() {
  const next = new URLSearchParams({ next: location.pathname + location.search });
  const signIn = create("a", { href: `/sign-in?${next}` }, "Sign in");
  return notice("bad", "You are signed out, so nothing was done. ", signIn, " and try again.");
}
