// Keeps a click from landing on a control that has only just come under the pointer.

/** How long a control takes no clicks. It is longer than the slowest double click. */
export const GUARD_MS = 1000;
/** How long the pointer must rest before the rows under it may move. */
const REST_MS = 1200;
const CONTROLS = "button, .button, input[type=checkbox]";
const STORAGE_KEY = "pointer";

/** @typedef {{ x: number, y: number, at: number }} Position */

/** @type {Position | undefined} */
let pointer;

/** @returns {void} */
export function startPointerGuard() {
  // The stylesheet suspends every control until this attribute is set.
  document.documentElement.toggleAttribute("data-pointer-guard", true);
  for (const type of /** @type {const} */ (["pointermove", "pointerdown"])) {
    document.addEventListener(type, ({ clientX, clientY }) => (pointer = { x: clientX, y: clientY, at: Date.now() }));
  }
  document.documentElement.addEventListener("mouseleave", () => (pointer = undefined));
  // The second click of a double click can arrive on the next page.
  document.addEventListener("click", () => sessionStorage.setItem(STORAGE_KEY, JSON.stringify(pointer ?? null)));
  /** @type {Position | null} */
  const lastClick = JSON.parse(sessionStorage.getItem(STORAGE_KEY) ?? "null");
  if (lastClick && Date.now() - lastClick.at < GUARD_MS) {
    pointer = lastClick;
    suspend(controlUnderPointer());
  }
}

/**
 * Runs `change`, and briefly suspends any other control that it brings under the pointer.
 * @param {() => void} change
 * @returns {void}
 */
export function guardPointer(change) {
  const before = controlUnderPointer();
  const labelBefore = before?.textContent;
  change();
  const after = controlUnderPointer();
  if (after !== before || after?.textContent !== labelBefore) suspend(after);
}

/**
 * Makes a control take no clicks for a moment. An animation does that without an attribute that a patch would remove.
 * @param {Element | null | undefined} control
 * @returns {void}
 */
export function suspend(control) {
  control?.animate({ pointerEvents: ["none", "none"] }, GUARD_MS);
}

/**
 * Returns whether the pointer is moving over a list that has controls in its rows.
 * @returns {boolean}
 */
export function isAimingAtRow() {
  if (!pointer || Date.now() - pointer.at > REST_MS) return false;
  return Boolean(document.elementFromPoint(pointer.x, pointer.y)?.closest("[data-rows]")?.querySelector(CONTROLS));
}

/** @returns {Element | null | undefined} */
function controlUnderPointer() {
  return pointer && document.elementFromPoint(pointer.x, pointer.y)?.closest(CONTROLS);
}
