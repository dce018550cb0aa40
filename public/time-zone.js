// Tells the server in which time zone to write times: the browser's own, unless the reader has switched to UTC.

import { around } from "./dom.js";
import { load } from "./page.js";

const COOKIE = "thenward-zone";
const COOKIE_SECONDS = 365 * 86_400;
const STORAGE_KEY = "times-in-utc";

/** @returns {void} */
export function startTimeZone() {
  applyZone();
  document.addEventListener("click", (event) => {
    if (!around(HTMLButtonElement, "button.zone", event)) return;
    localStorage.setItem(STORAGE_KEY, String(!prefersUtc()));
    applyZone();
  });
}

/** @returns {boolean} */
function prefersUtc() {
  return localStorage.getItem(STORAGE_KEY) === "true";
}

/** @returns {void} */
function applyZone() {
  const zone = prefersUtc() ? "UTC" : Intl.DateTimeFormat().resolvedOptions().timeZone;
  const before = document.cookie.split("; ").find((cookie) => cookie.startsWith(`${COOKIE}=`)) ?? `${COOKIE}=UTC`;
  document.cookie = `${COOKIE}=${zone}; path=/; max-age=${COOKIE_SECONDS}; samesite=lax`;
  if (before !== `${COOKIE}=${zone}` && document.body.dataset.updates) void load();
}
