// Small helpers for finding and making elements.

/**
 * Returns the elements that match a selector and are of a type.
 * @template {Element} T
 * @param {new () => T} type
 * @param {string} selector
 * @param {ParentNode} root
 * @returns {T[]}
 */
export function all(type, selector, root = document) {
  return [...root.querySelectorAll(selector)].flatMap((element) => (element instanceof type ? [element] : []));
}

/**
 * Returns the nearest element at or above an event's target that matches a selector and is of a type.
 * @template {Element} T
 * @param {new () => T} type
 * @param {string} selector
 * @param {Event} event
 * @returns {T | undefined}
 */
export function around(type, selector, event) {
  const found = event.target instanceof Element ? event.target.closest(selector) : null;
  return found instanceof type ? found : undefined;
}

/**
 * Returns the key by which an update tells an element from its siblings.
 * @param {Element} element
 * @returns {string | null}
 */
export function keyOf(element) {
  // A form's `id` property gives its field of that name, so only attributes can be relied on.
  return element.getAttribute("data-key") ?? element.getAttribute("id");
}

/**
 * Returns the form in `root` that is for the same action and subject as `form`.
 * @param {HTMLFormElement} form
 * @param {ParentNode} root
 * @returns {HTMLFormElement | undefined}
 */
export function counterpart(form, root) {
  return all(HTMLFormElement, "form", root).find((other) => keyOf(other) === keyOf(form));
}

/**
 * Makes an element. Text among its children stays text.
 * @param {string} tag
 * @param {Record<string, string>} attributes
 * @param {(Node | string)[]} children
 * @returns {HTMLElement}
 */
export function create(tag, attributes, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

/**
 * Makes a button that submits no form.
 * @param {string} label
 * @param {() => void} press
 * @returns {HTMLElement}
 */
export function button(label, press) {
  const element = create("button", { type: "button" }, label);
  element.addEventListener("click", press);
  return element;
}

/**
 * Calls `listener` now, and again whenever the page has been patched.
 * @param {() => void} listener
 * @returns {void}
 */
export function nowAndAfterPatches(listener) {
  listener();
  document.addEventListener("patched", listener);
}
