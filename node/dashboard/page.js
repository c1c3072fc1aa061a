// Keeping a page's figures fresh, and saying so when they are not.

import { ApiError, causeOf } from "./api.js";
import { fill, h } from "./dom.js";
import { clock } from "./format.js";
import { empty, notice } from "./widgets.js";

/** @typedef {import("./dom.js").Child} Child */
/** @typedef {(signal: AbortSignal, name: string) => Child} Page The signal aborts when the page is left. */

const INTERVAL_MS = 2000;

/**
 * A region that loads and draws its data again and again. If loading fails, it keeps what it has and labels it stale.
 * @template {object} T
 * @param {AbortSignal} signal
 * @param {() => Promise<T>} load
 * @param {(data: T) => Child} draw
 * @param {number} [intervalMs] Infinity loads only once.
 */
export function live(signal, load, draw, intervalMs = INTERVAL_MS) {
  const [alerts, content] = [h("div"), h("div", { class: "stack" }, h("p", { class: "muted" }, "Loading…"))];
  /** @type {{data: T, atMs: number} | undefined} */
  let last;
  let [timer, turn, isPressed] = [0, 0, false];
  // A click would be lost if its target were replaced between press and release.
  content.addEventListener("pointerdown", () => (isPressed = true));
  for (const end of ["pointerup", "pointercancel"]) addEventListener(end, () => (isPressed = false), { signal });

  function redraw() {
    if (!last) return;
    const focused = [...content.querySelectorAll("a, button")].indexOf(document.activeElement ?? content);
    fill(content, draw(last.data));
    const again = content.querySelectorAll("a, button")[focused];
    if (again instanceof HTMLElement) again.focus({ preventScroll: true });
  }

  async function refresh() {
    clearTimeout(timer);
    const own = ++turn;
    try {
      const data = await load();
      if (own !== turn) return;
      const isFirst = !last;
      last = { data, atMs: Date.now() };
      const warnings = "warnings" in data && Array.isArray(data.warnings) ? data.warnings : [];
      fill(alerts, warnings.length > 0 && notice("warn", `Some of this may be stale: ${warnings.join("; ")}.`));
      content.classList.remove("stale");
      const selection = getSelection();
      const isSelecting = selection && !selection.isCollapsed && content.contains(selection.anchorNode);
      if (isFirst || !(isPressed || isSelecting)) redraw();
    } catch (error) {
      if (own !== turn) return;
      const status = error instanceof ApiError ? error.status : 0;
      if (status === 403 || status === 404) last = undefined;
      fill(alerts, last && notice("bad", `Stale: this is from ${clock(last.atMs)}. ${causeOf(error)}`));
      content.classList.toggle("stale", Boolean(last));
      if (!last) fill(content, empty("This cannot be shown", causeOf(error)));
      if (status === 403) return;
    }
    if (!signal.aborted && Number.isFinite(intervalMs)) timer = setTimeout(whenVisible, intervalMs);
  }

  function whenVisible() {
    if (signal.aborted) return;
    if (document.hidden) document.addEventListener("visibilitychange", refresh, { once: true, signal });
    else refresh();
  }

  refresh();
  return { element: h("div", { class: "live" }, alerts, content), refresh, redraw };
}
