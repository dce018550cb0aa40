// Brings the open page up to date, or shows another address of it, without a reload.

import { all, counterpart } from "./dom.js";
import { patch } from "./patch.js";
import { guardPointer } from "./pointer.js";
import { fetchPage, setConnection } from "./server.js";
import { unsavedForms } from "./values.js";

/**
 * @typedef {object} Load
 * @property {string} [address] The address to show. By default it is the one that is open.
 * @property {"pushState" | "replaceState"} [record] How the address enters the browser's history.
 * @property {() => void} [before] Runs just before the page is patched.
 * @property {boolean} [dropsForms] Whether a form may go although it has unsaved text, which its draft keeps.
 */

/** Loads run one at a time, so that an older copy of the page never follows a newer one. */
let lastLoad = Promise.resolve(true);

/**
 * Fetches the page and patches it. It gives whether that was done.
 * @param {Load} options
 * @returns {Promise<boolean>}
 */
export function load(options = {}) {
  const run = () => loadNow(options);
  lastLoad = lastLoad.then(run, run);
  return lastLoad;
}

/**
 * @param {Load} options
 * @returns {Promise<boolean>}
 */
async function loadNow({ address, record, before, dropsForms }) {
  const fetched = await fetchPage(address ?? location.href);
  if (typeof fetched === "string") {
    if (document.querySelector(".frame")) setConnection(fetched);
    return false;
  }
  const { page } = fetched;
  const shown = document.body.firstElementChild;
  const fresh = page.body.firstElementChild;
  before?.();

  const wouldLoseText = !dropsForms && unsavedForms().some((form) => !counterpart(form, page));
  const isSamePage = new URL(fetched.address).pathname === location.pathname && scriptsOf(page) === scriptsOf(document);
  if (!shown || !fresh || !isSamePage || wouldLoseText) {
    // An update that nobody asked for leaves neither unsaved text nor the editor, whose workflow may have been deleted.
    const holdsWork = unsavedForms().length > 0 || document.getElementById("editor") !== null;
    if (address || !holdsWork) location.assign(fetched.address);
    return false;
  }
  if (record && address && new URL(address, location.href).href !== location.href) history[record](null, "", address);
  document.title = page.title;
  if (page.body.dataset.updates) document.body.dataset.updates = page.body.dataset.updates;
  guardPointer(() => {
    patch(shown, fresh);
    document.dispatchEvent(new Event("patched"));
  });
  return true;
}

/**
 * Returns the addresses of a page's scripts, which change when the server is upgraded.
 * @param {Document} page
 * @returns {string}
 */
function scriptsOf(page) {
  return all(HTMLScriptElement, "head > script[type=module]", page)
    .map((script) => script.getAttribute("src"))
    .join();
}
