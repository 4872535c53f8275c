// A part of a page that keeps itself current.

import { holdingMoved } from "./actions.js";
import { el, fill } from "./dom.js";
import { messageOf } from "./format.js";
import { notice } from "./parts.js";

/**
 * What a page is given. `signal` is aborted when the reader leaves it.
 * @typedef {{ query: URLSearchParams, signal: AbortSignal }} PageContext
 * @typedef {{ element: HTMLElement, reload: () => Promise<void>, redraw: () => void }} View
 * @typedef {import("./dom.js").Child} Child
 */

const EVERY_MS = 5000;
const SLOW_MS = 10_000;

/**
 * Draws what `load` gives, and again whenever that changes. If a load fails, the last drawing
 * stays, under the error.
 * @template Data
 * @param {AbortSignal} signal
 * @param {() => Promise<Data>} load
 * @param {(data: Data) => Child[]} draw
 * @param {() => boolean} [polls] Whether to ask again unbidden.
 * @returns {View}
 */
export function view(signal, load, draw, polls = () => true) {
  const trouble = el("div", { role: "alert" });
  const body = el("div", { class: "stack" }, el("p", { class: "loading" }, "Loading…"));
  /** @type {{ data: Data, text: string } | undefined} */
  let shown;
  let asked = 0;
  let answered = 0;

  const redraw = () => {
    if (shown) replace(body, draw(shown.data));
  };
  /** @type {(tone: import("./parts.js").Tone, message: string) => void} */
  const warn = (tone, message) =>
    holdingMoved(() =>
      fill(trouble, notice(tone, message, shown && " What follows may be out of date.")),
    );
  const reload = async () => {
    const turn = ++asked;
    const slow = setTimeout(() => {
      if (turn === asked) warn("warn", "The gateway is slow to answer.");
    }, SLOW_MS);
    try {
      const data = await load();
      if (turn !== asked) return;
      const text = JSON.stringify(data);
      holdingMoved(() => {
        fill(trouble);
        if (text === shown?.text) return;
        shown = { data, text };
        redraw();
      });
    } catch (error) {
      if (turn !== asked) return;
      warn("bad", messageOf(error));
      if (!shown) fill(body);
    } finally {
      clearTimeout(slow);
      answered = Math.max(answered, turn);
    }
  };

  const timer = setInterval(() => {
    const isBeingCopied = getSelection()?.type === "Range";
    if (answered === asked && !document.hidden && !isBeingCopied && polls()) reload();
  }, EVERY_MS);
  signal.addEventListener("abort", () => clearInterval(timer));
  reload();
  return { element: el("div", { class: "stack" }, trouble, body), reload, redraw };
}

/**
 * Keeps the keyboard's place and what is unfolded, by `data-key`, and how far each table is scrolled.
 * @param {HTMLElement} body
 * @param {Child[]} children
 */
function replace(body, children) {
  const keyed = () => Array.from(body.querySelectorAll("[data-key]"));
  const keyOf = (/** @type {Element} */ element) => element.getAttribute("data-key");
  const focused = keyed().filter((element) => element === document.activeElement);
  const unfolded = keyed().filter((element) => element.matches("details[open] > summary"));
  const tables = () => Array.from(body.querySelectorAll(".scrolls"));
  const scrolled = tables().map((table) => table.scrollLeft);
  fill(body, ...children);
  for (const [index, table] of tables().entries()) table.scrollLeft = scrolled[index] ?? 0;
  const twin = (/** @type {Element} */ old) => keyed().find((made) => keyOf(made) === keyOf(old));
  for (const summary of unfolded) twin(summary)?.parentElement?.setAttribute("open", "");
  for (const old of focused) {
    const successor = twin(old) ?? body.closest("main");
    if (successor instanceof HTMLElement) successor.focus({ preventScroll: true });
  }
}
