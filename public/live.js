// Follows the server's events, and brings the page up to date after each.

import { load } from "./page.js";
import { isAimingAtRow } from "./pointer.js";
import { connection, fetchPage, setConnection } from "./server.js";

/** The delay before an update, so that a burst of events causes only one. */
const DEBOUNCE_MS = 150;
const RECONNECT_MS = 1000;
/**
 * How often each kind of page is updated without an event. A run that changes nothing emits none.
 * @type {Record<string, number | undefined>}
 */
const INTERVALS_MS = { live: 15_000, polled: 2000 };

/** @type {EventSource | undefined} */
let stream;
/** @type {number | undefined} */
let timer;
let isUpdating = false;
let isOutdated = false;

/** @returns {void} */
export function startLiveUpdates() {
  if (!document.body.dataset.updates) return;
  setConnection("opening");
  connect();
  // A browser allows six connections to one server, so a hidden tab closes its stream.
  document.addEventListener("visibilitychange", () => (document.hidden ? disconnect() : connect()));
  addEventListener("pagehide", disconnect);
  addEventListener("pageshow", connect);
  addEventListener("focus", connect);
  // A patch shows that the server answers, and may have changed how often the page is updated.
  document.addEventListener("patched", () => {
    connect();
    if (stream?.readyState === EventSource.OPEN) setConnection("open");
    if (!isUpdating && !isOutdated) scheduleRoutineUpdate();
  });
}

/** @returns {void} */
function connect() {
  if (stream || document.hidden) return;
  stream = new EventSource("/api/v1/events?after=latest");
  stream.onopen = () => {
    setConnection("open");
    noteChange();
  };
  stream.onmessage = noteChange;
  stream.onerror = () => void reconnect();
}

/** @returns {void} */
function disconnect() {
  stream?.close();
  stream = undefined;
  clearTimeout(timer);
  isOutdated = false;
}

/**
 * Finds out why the stream has ended, which it does not say itself. Only an outage is worth trying again.
 * @returns {Promise<void>}
 */
async function reconnect() {
  disconnect();
  const isSignedOut = (await fetchPage("/account")) === "signed-out";
  if (stream) return;
  setConnection(isSignedOut ? "signed-out" : "lost");
  if (!isSignedOut) setTimeout(connect, RECONNECT_MS);
}

/** @returns {void} */
function noteChange() {
  if (isOutdated) return;
  isOutdated = true;
  if (!isUpdating) schedule(DEBOUNCE_MS);
}

/**
 * @param {number} delay
 * @returns {void}
 */
function schedule(delay) {
  clearTimeout(timer);
  timer = setTimeout(update, delay);
}

/** @returns {void} */
function scheduleRoutineUpdate() {
  const interval = INTERVALS_MS[document.body.dataset.updates ?? ""];
  if (interval) schedule(connection() === "lost" ? RECONNECT_MS : interval);
}

/** @returns {Promise<void>} */
async function update() {
  if (isAimingAtRow()) return schedule(DEBOUNCE_MS);
  isOutdated = false;
  if (document.body.dataset.updates === "still") return;
  isUpdating = true;
  const startedAt = performance.now();
  await load().finally(() => (isUpdating = false));
  if (!stream) return;
  // The pause grows with the update's cost, so that a busy fleet cannot keep a page rendering all the time.
  if (isOutdated) schedule(Math.max(DEBOUNCE_MS, 3 * (performance.now() - startedAt)));
  else scheduleRoutineUpdate();
}
