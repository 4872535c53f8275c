// Says on every page when the gateway stops answering, since old figures look like new ones.

import { el, fill } from "./dom.js";
import { time } from "./format.js";
import { notice } from "./parts.js";

const EVERY_MS = 3000;
/** A request that is lost on the way must not be waited for for ever. */
const GIVE_UP_MS = 30_000;

/** @param {HTMLElement} banner */
export function watchGateway(banner) {
  let heard = new Date();
  let isWaiting = false;

  const warn = () => {
    if (banner.hasChildNodes()) return;
    const words = [
      el("b", {}, "The gateway is not answering."),
      " It last did at ",
      time(heard.toISOString()),
      ", so this page may be out of date.",
    ];
    fill(banner, notice("bad", el("span", {}, ...words)));
  };
  const ask = async () => {
    if (isWaiting || document.hidden) return;
    isWaiting = true;
    const late = setTimeout(warn, EVERY_MS);
    const signal = AbortSignal.timeout(GIVE_UP_MS);
    const response = await fetch("healthz", { cache: "no-store", signal }).catch(() => undefined);
    clearTimeout(late);
    isWaiting = false;
    // A proxy answers with 502 or 504 for a gateway that doesn't.
    if (!response || response.status >= 500) return warn();
    heard = new Date();
    fill(banner);
  };
  setInterval(ask, EVERY_MS);
  document.addEventListener("visibilitychange", ask);
}
