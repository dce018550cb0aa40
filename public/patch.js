// Changes the elements of the open page until they match those of a fresh copy, and keeps the ones that are the same.

import { all, counterpart, keyOf } from "./dom.js";
import { differsFromRendered, isEdited } from "./values.js";

/**
 * Patches `shown` to match `fresh`, whose nodes it may take. An edited form stays whole, wherever it now belongs.
 * @param {Element} shown
 * @param {Element} fresh
 * @returns {void}
 */
export function patch(shown, fresh) {
  const focused = document.activeElement;
  const edited = all(HTMLFormElement, "form[data-key]", shown).filter(isEdited);
  patchElement(shown, fresh);
  for (const form of edited.filter((form) => !form.isConnected)) counterpart(form, shown)?.replaceWith(form);
  for (const form of all(HTMLFormElement, "form[data-key]:not([data-keep])", shown)) {
    if (!isEdited(form) && differsFromRendered(form)) form.reset();
  }
  if (focused instanceof HTMLElement && focused !== document.activeElement) focused.focus({ preventScroll: true });
}

/**
 * Returns whether an element must stay as it is, because it belongs to a script or a person is using it.
 * @param {Element} element
 * @returns {boolean}
 */
function isHeld(element) {
  return element.matches("[data-keep], .confirm[open]") || (element instanceof HTMLFormElement && isEdited(element));
}

/**
 * @param {Element} shown
 * @param {Element} fresh
 * @returns {void}
 */
function patchElement(shown, fresh) {
  if (isHeld(shown) || shown.isEqualNode(fresh)) return;
  // Whether a `details` is open is its reader's choice.
  const isOwn = (/** @type {string} */ name) => name === "open" || name === "aria-busy";
  for (const name of shown.getAttributeNames()) {
    if (!fresh.hasAttribute(name) && !isOwn(name)) shown.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (shown.getAttribute(name) !== value && !isOwn(name)) shown.setAttribute(name, value);
  }
  patchChildren(shown, fresh);
}

/**
 * @param {Element} shown
 * @param {Element} fresh
 * @returns {void}
 */
function patchChildren(shown, fresh) {
  /** @type {Map<string, ChildNode[]>} */
  const unused = new Map();
  for (const child of [...shown.childNodes].reverse()) {
    const signature = signatureOf(child);
    const alike = unused.get(signature) ?? [];
    alike.push(child);
    unused.set(signature, alike);
  }
  const pairs = [...fresh.childNodes].map((wanted) => ({ wanted, reused: unused.get(signatureOf(wanted))?.pop() }));
  // Nodes are removed first, so that the others need not move. A node that moves loses its focus and scroll position.
  for (const child of [...unused.values()].flat()) child.remove();

  let next = shown.firstChild;
  for (const { wanted, reused } of pairs) {
    if (reused instanceof Element && wanted instanceof Element) patchElement(reused, wanted);
    else if (reused && reused.nodeValue !== wanted.nodeValue) reused.nodeValue = wanted.nodeValue;

    if (reused && reused === next) next = reused.nextSibling;
    else shown.insertBefore(reused ?? wanted, next);
  }
}

/**
 * Returns what two nodes must have in common for one to be patched into the other.
 * @param {Node} node
 * @returns {string}
 */
function signatureOf(node) {
  if (!(node instanceof Element)) return node.nodeName;
  const key = keyOf(node);
  if (key !== null) return `${node.nodeName} key ${key}`;
  return `${node.nodeName} ${node.getAttribute("type")} ${node.getAttribute("name") ?? node.classList[0]}`;
}
