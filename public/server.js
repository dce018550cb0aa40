// Requests to the server, and the state of the connection to it.

const TIMEOUT_MS = 60_000;
/** The statuses with which the server, or a proxy, says that it cannot answer for now. */
const OUTAGE_STATUSES = [502, 503, 504];

/** @typedef {"opening" | "open" | "lost" | "signed-out"} Connection */

/** @returns {string | undefined} */
export function connection() {
  return document.documentElement.dataset.connection;
}

/**
 * Records the state of the connection, for which the stylesheet shows a banner.
 * @param {Connection} state
 * @returns {void}
 */
export function setConnection(state) {
  document.documentElement.dataset.connection = state;
}

/**
 * Fetches a page. Without an answer, it gives the reason instead.
 * @param {string} address
 * @returns {Promise<{ page: Document, address: string } | "lost" | "signed-out">}
 */
export async function fetchPage(address) {
  try {
    const headers = { "thenward-update": "1" };
    const response = await fetch(address, { headers, cache: "no-store", signal: AbortSignal.timeout(TIMEOUT_MS) });
    if (response.redirected && new URL(response.url).pathname === "/sign-in") return "signed-out";
    const isPage = response.headers.get("content-type")?.startsWith("text/html");
    if (!isPage || OUTAGE_STATUSES.includes(response.status)) return "lost";
    return { page: new DOMParser().parseFromString(await response.text(), "text/html"), address: response.url };
  } catch {
    return "lost";
  }
}

/**
 * Asks the server about some typed text. It gives `undefined` if there is no answer.
 * @template T
 * @param {string} name
 * @param {string} text
 * @returns {Promise<T | undefined>}
 */
export async function call(name, text) {
  try {
    const response = await fetch(`/actions/${name}`, { method: "POST", body: JSON.stringify({ text }) });
    return response.ok ? await response.json() : undefined;
  } catch {
    return undefined;
  }
}
