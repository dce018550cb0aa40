// Follows links and filters that stay on the same page, and makes Back show what its address says.

import { clearAnswer, showToast, unreachable } from "./answers.js";
import { all, around } from "./dom.js";
import { load } from "./page.js";
import { connection } from "./server.js";
import { arrival, isEdited, isForRecord, release } from "./values.js";

/** @returns {void} */
export function startNavigation() {
  document.addEventListener("click", followLink);
  document.addEventListener("submit", applyFilter);
  document.addEventListener("focusout", applySelector);
  addEventListener("popstate", showHistory);
  addEventListener("pageshow", (event) => {
    if (event.persisted) showCachedPage();
  });
  if (arrival() === "back_forward") showCachedPage();
}

/**
 * Goes to an address. The page is patched if the address has its path, and otherwise it is left.
 * @param {string} address
 * @param {boolean} keepsScroll
 * @returns {Promise<void>}
 */
export async function navigate(address, keepsScroll) {
  if (!isThisPage(address)) return location.assign(address);
  const releaseFilters = () => all(HTMLFormElement, "form:not([data-kind])").forEach(release);
  if (await load({ address, record: "pushState", before: releaseFilters })) {
    if (!keepsScroll) scrollTo(0, 0);
  } else if (connection() === "lost") {
    showToast(unreachable());
  }
}

/**
 * @param {string} address
 * @returns {boolean}
 */
export function isThisPage(address) {
  const { origin, pathname, hash } = new URL(address, location.href);
  return origin === location.origin && pathname === location.pathname && !hash;
}

/**
 * @param {MouseEvent} event
 * @returns {void}
 */
function followLink(event) {
  const link = around(HTMLAnchorElement, "a[href]:not([download], [target], #editor a)", event);
  const isPlainClick = !(event.ctrlKey || event.metaKey || event.shiftKey || event.altKey || event.defaultPrevented);
  if (!link || !isPlainClick || !isThisPage(link.href)) return;
  event.preventDefault();
  void navigate(link.href, link.hasAttribute("data-noscroll"));
}

/**
 * @param {SubmitEvent} event
 * @returns {void}
 */
function applyFilter(event) {
  const form = around(HTMLFormElement, "form:not([method=post])", event);
  if (!form || event.defaultPrevented) return;
  event.preventDefault();
  const given = [...new FormData(form, event.submitter)].filter(([, value]) => value !== "");
  const address = new URL(form.getAttribute("action") ?? "", location.href);
  address.search = new URLSearchParams(given.map(([name, value]) => [name, String(value)])).toString();
  void navigate(address.href, form.hasAttribute("data-noscroll"));
}

/**
 * Applies a selector that is left in its box, so that the box never says one thing while the page acts on another.
 * @param {FocusEvent} event
 * @returns {void}
 */
function applySelector(event) {
  const form = around(HTMLInputElement, "form[role=search] [name=q]", event)?.form;
  // A link or a button of the form leads on by itself, and a window that loses the focus has not left the box.
  const next = event.relatedTarget instanceof Element ? event.relatedTarget : undefined;
  if (form && isEdited(form) && document.hasFocus() && !next?.closest("a, form[role=search]")) form.requestSubmit();
}

/**
 * Shows the address that Back or Forward has led to. Only the text of a record outlives that, as its draft.
 * @returns {void}
 */
function showHistory() {
  const releaseChoices = () => {
    for (const form of all(HTMLFormElement, "form").filter((form) => !isForRecord(form))) {
      release(form);
      clearAnswer(form);
    }
  };
  // Until the page matches its address, nothing on it may be submitted.
  document.body.inert = true;
  void load({ before: releaseChoices, dropsForms: true }).finally(() => (document.body.inert = false));
}

/**
 * Replaces the old copy that a browser shows after Back.
 * @returns {void}
 */
function showCachedPage() {
  if (document.getElementById("editor")) location.reload();
  else showHistory();
}
