// Puts the workflow editor in the place of the plain form, once it has loaded.

import { forgetDraft } from "./drafts.js";
import { load } from "./page.js";

/**
 * What the build makes of the editor's crate.
 * @typedef {object} Bundle
 * @property {() => Promise<unknown>} default Fetches and starts the WebAssembly.
 * @property {(typed: string | undefined, afterSave: () => unknown) => void} mount
 */

/** @type {Bundle} */
const bundle = await import(new URL("./editor.js", import.meta.url).href);
await bundle.default();

const place = document.querySelector("#editor");
const source = place?.querySelector("textarea");
if (source?.form) forgetDraft(source.form);
// The links and forms above the editor depend on the saved version, so they are fetched again after each save.
bundle.mount(source?.value === source?.defaultValue ? undefined : source?.value, () => load());
place?.setAttribute("data-ready", "");
