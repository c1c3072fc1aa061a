// Line charts over time. The lines are SVG that stretches; the labels are HTML, so that they do not.

import { fill, h, svg } from "./dom.js";
import { clock } from "./format.js";

/** @typedef {{name: string, values: (number | null | undefined)[]}} Series */

const [WIDTH, HEIGHT] = [1000, 100];
const LEAST_SPAN_MS = 120_000;

/**
 * @param {number[]} times In order.
 * @param {Series[]} series
 * @param {(value: number | null | undefined) => string} write
 */
export function chart(times, series, write) {
  const end = times.at(-1);
  if (end === undefined || times.length < 2) {
    return h("div", { class: "chart waiting" }, "The first points come within ten seconds.");
  }
  const start = Math.min(times[0] ?? end, end - LEAST_SPAN_MS);
  const top = roundedUp(Math.max(...series.flatMap(({ values }) => values.map((value) => value ?? 0))));
  const across = times.map((time) => (time - start) / (end - start));
  const plot = svg(
    "svg",
    {
      viewBox: `0 0 ${WIDTH} ${HEIGHT}`,
      preserveAspectRatio: "none",
      role: "img",
      "aria-label": series.map((s) => s.name).join(", "),
    },
    [0, HEIGHT / 2, HEIGHT].map((y) => svg("path", { class: "grid", d: `M0 ${y}H${WIDTH}` })),
    series.map(({ values }, index) => svg("path", { class: `line series-${index}`, d: outline(across, values, top) })),
  );
  const [legend, cursor] = [h("div", { class: "legend" }), h("div", { class: "cursor", hidden: true })];
  const describe = (/** @type {number} */ at) => {
    const entry = (/** @type {Series} */ { name, values }, /** @type {number} */ index) =>
      h("span", { class: `series-${index}` }, `${name} `, h("b", {}, write(values[at])));
    fill(legend, series.map(entry), h("time", {}, clock(times[at])));
  };
  const area = h("div", { class: "plot" }, plot, cursor);
  area.addEventListener("pointermove", (event) => {
    const { left, width } = area.getBoundingClientRect();
    const at = Math.max(
      0,
      across.findLastIndex((x) => x <= (event.clientX - left) / width),
    );
    cursor.style.setProperty("--at", String(across[at]));
    cursor.hidden = false;
    describe(at);
  });
  area.addEventListener("pointerleave", () => {
    cursor.hidden = true;
    describe(times.length - 1);
  });
  describe(times.length - 1);
  const labels = (/** @type {string[]} */ texts) => texts.map((text) => h("span", {}, text));
  return h(
    "div",
    { class: "chart" },
    legend,
    h("div", { class: "y" }, labels([top, top / 2, 0].map(write))),
    area,
    h("div", { class: "x" }, labels([start, (start + end) / 2, end].map(clock))),
  );
}

/** @param {number[]} values */
export function sparkline(values) {
  const across = values.map((_, index) => index / Math.max(1, values.length - 1));
  const line = svg("path", { class: "line series-0", d: outline(across, values, Math.max(1, ...values)) });
  return svg("svg", { class: "sparkline", viewBox: `0 0 ${WIDTH} ${HEIGHT}`, preserveAspectRatio: "none" }, line);
}

/**
 * A gap in the values is a gap in the line. Each run starts with a dot, so that a lone value shows.
 * @param {number[]} across
 * @param {Series["values"]} values
 * @param {number} top
 */
function outline(across, values, top) {
  const step = (/** @type {Series["values"][0]} */ value, /** @type {number} */ index) => {
    if (typeof value !== "number") return "";
    const point = `${((across[index] ?? 0) * WIDTH).toFixed(1)} ${(HEIGHT - (value / top) * HEIGHT).toFixed(1)}`;
    return typeof values[index - 1] === "number" ? `L${point}` : `M${point}h0`;
  };
  return values.map(step).join("");
}

/** @param {number} value */
function roundedUp(value) {
  if (value <= 0) return 2;
  const power = 10 ** Math.floor(Math.log10(value));
  return ([1, 2, 4, 6, 8].find((step) => step * power >= value) ?? 10) * power;
}
