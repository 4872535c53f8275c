// Buttons that change something, made so that a click acts only on what it was aimed at.

import { el, fill } from "./dom.js";
import { messageOf } from "./format.js";
import { notice } from "./parts.js";

/** @typedef {import("./dom.js").Child} Child */

/** Longer than a slow double click, and than it takes to notice that a row has moved. */
const SETTLE_MS = 700;
const TOLERANCE_PX = 4;

/**
 * The keys of the buttons that have just moved, each with the timer that releases it.
 * @type {Map<string, number>}
 */
const settling = new Map();
/** @type {Set<string>} */
const running = new Set();

/**
 * A button in a list that may be redrawn. It ignores the pointer just after it has moved, and
 * everything while its action runs.
 * @param {string} key The same in each drawing, and different for each row.
 * @param {() => unknown} act
 * @param {import("./dom.js").Attributes} attributes
 * @param {...Child} children
 * @returns {HTMLElement}
 */
export function rowButton(key, act, attributes, ...children) {
  const click = async (/** @type {Event} */ event) => {
    // The keyboard's focus stays with its row, and its clicks have no count.
    const isMisaimed = clickCount(event) > (settling.has(key) ? 0 : 1);
    if (isMisaimed || running.has(key)) return;
    running.add(key);
    try {
      await act();
    } finally {
      running.delete(key);
    }
  };
  const marks = { "data-key": key, "data-acts": true, "aria-disabled": isHeld(key) };
  return el("button", { type: "button", ...attributes, ...marks, click }, ...children);
}

/**
 * Changes the page, and holds each row's button that the change has moved, added or switched.
 * @param {() => void} change
 */
export function holdingMoved(change) {
  const before = places();
  change();
  if (!before.size) return;
  for (const [key, { button, x, y, checked }] of places()) {
    const old = before.get(key);
    const isStill = old && Math.hypot(old.x - x, old.y - y) <= TOLERANCE_PX;
    if (isStill && old.checked === checked) continue;
    clearTimeout(settling.get(key));
    settling.set(
      key,
      setTimeout(() => release(key), SETTLE_MS),
    );
    button.ariaDisabled = "true";
  }
}

/**
 * Asks in a dialog, which stays still while the list behind it moves. Its body scrolls from the
 * top, between the question and the buttons.
 * @param {{ question: string, verb: string, act: () => void }} choice
 * @param {...Child} body What will be done, and to whom.
 */
export function confirmFirst({ question, verb, act }, ...body) {
  const close = () => {
    dialog.remove();
    if (dialog.returnValue === verb) act();
  };
  const answer = (/** @type {string} */ value) => (/** @type {Event} */ event) => {
    event.preventDefault();
    // The second click of a double click lands on whatever the first has put under the pointer.
    if (clickCount(event) <= 1) dialog.close(value);
  };
  const cancel = el("button", { type: "button", click: answer("") }, "Cancel");
  const agree = el("button", { class: "primary", click: answer(verb) }, verb);
  const form = el(
    "form",
    {},
    el("h2", {}, question),
    el("div", { class: "stack" }, ...body),
    el("div", { class: "row end" }, cancel, agree),
  );
  (form.querySelector("input") ?? cancel).autofocus = true;
  /** @type {HTMLDialogElement} */
  const dialog = el("dialog", { class: "card", "aria-label": question, close }, form);
  document.querySelector("main")?.append(dialog);
  dialog.showModal();
}

/**
 * Runs an action and says how it went, aloud too.
 * @param {() => Promise<string>} action
 */
export async function announce(action) {
  const toast = await action().then(
    (done) => notice("good", done),
    (error) => notice("bad", messageOf(error)),
  );
  fill(document.getElementById("toasts") ?? document.body, toast);
  setTimeout(() => toast.remove(), 8000);
}

/**
 * @param {Event} event
 * @returns {number} 0 from the keyboard, and 2 for the second click of a double click.
 */
function clickCount(event) {
  return event instanceof UIEvent ? event.detail : 0;
}

/**
 * @param {string} key
 * @returns {"true" | undefined}
 */
function isHeld(key) {
  return settling.has(key) ? "true" : undefined;
}

/** @param {string} key */
function release(key) {
  settling.delete(key);
  const button = document.querySelector(`[data-acts][data-key="${CSS.escape(key)}"]`);
  button?.removeAttribute("aria-disabled");
}

/** @returns {Map<string, { button: Element, x: number, y: number, checked: string | null }>} */
function places() {
  const entries = Array.from(document.querySelectorAll("[data-acts]"), (button) => {
    const { x, y } = button.getBoundingClientRect();
    const place = { button, x, y, checked: button.ariaChecked };
    return /** @type {const} */ ([button.getAttribute("data-key") ?? "", place]);
  });
  return new Map(entries);
}
