// Requests a minute, as stacked bars.

import { el, svg } from "./dom.js";
import { clock, count } from "./format.js";

/** @typedef {import("./api.js").Stats["minutes"][number]} Minute */

const SERIES = /** @type {const} */ (["served", "failed", "refused", "asked"]);

const TITLES = {
  served: "Served",
  failed: "Failed",
  refused: "Refused",
  asked: "Asked to confirm",
};

/**
 * @param {Minute[]} minutes
 * @param {readonly (typeof SERIES)[number][]} [series]
 * @returns {number}
 */
export function total(minutes, series = SERIES) {
  const counts = minutes.flatMap((minute) => series.map((name) => minute[name] ?? 0));
  return counts.reduce((sum, more) => sum + more, 0);
}

/**
 * Many policies never ask for confirmation, so that series is shown only if it has a request.
 * @param {Minute[]} minutes
 */
function seriesIn(minutes) {
  return SERIES.filter((name) => name !== "asked" || total(minutes, [name]) > 0);
}

/**
 * @param {Minute[]} minutes
 * @returns {HTMLElement}
 */
export function legend(minutes) {
  const items = seriesIn(minutes).map((name) => el("li", { class: name }, TITLES[name]));
  return el("ul", { class: "legend" }, ...items);
}

/**
 * @param {Minute[]} minutes Oldest first.
 * @returns {HTMLElement}
 */
export function chart(minutes) {
  const most = Math.max(...minutes.map((minute) => total([minute])));
  const step = 10 ** Math.floor(Math.log10(Math.max(most, 1)));
  const top = Math.max(2, Math.ceil(most / step / 2) * 2) * step;
  const at = (/** @type {Minute} */ minute) => clock(new Date(minute.start), "short");

  const bars = minutes.map((minute, x) => {
    let y = 100;
    const parts = SERIES.filter((name) => minute[name]).map((name) => {
      // One refusal among thousands of calls must still show.
      const height = Math.max((total([minute], [name]) / top) * 100, 1);
      y -= height;
      return svg("rect", { class: name, x: x + 0.14, y, width: 0.72, height });
    });
    const counts = seriesIn([minute])
      .map((name) => `${count(total([minute], [name]))} ${TITLES[name].toLowerCase()}`)
      .join(", ");
    const column = svg("rect", { class: "column", x, y: 0, width: 1, height: 100 });
    return svg("g", {}, svg("title", {}, `${at(minute)}: ${counts}`), column, ...parts);
  });
  const rules = [0, 50, 100].map((y) => svg("line", { x2: minutes.length, y1: y, y2: y }));
  const plot = svg(
    "svg",
    {
      viewBox: `0 0 ${minutes.length} 100`,
      preserveAspectRatio: "none",
      role: "img",
      "aria-label": `Requests a minute over the last hour; ${count(most)} at most`,
    },
    ...rules,
    ...bars,
  );
  const labels = (/** @type {string} */ axis, /** @type {string[]} */ texts) =>
    el("div", { class: axis }, ...texts.map((text) => el("span", {}, text)));
  const times = minutes.filter((_, index) => index % 15 === 0).map(at);
  return el(
    "div",
    { class: "chart" },
    labels("scale", [top, top / 2, 0].map(count)),
    plot,
    labels("times", [...times, "now"]),
  );
}
