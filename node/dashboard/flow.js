// A directed graph drawn from left to right: boxes in columns, joined by curves.

import { h, svg } from "./dom.js";

/** @typedef {{from: number, to: number, label?: string}} Edge Both are indexes of boxes. */
/** @typedef {{width: number, height: number, gap: number}} Size Of one box, and between two columns. */

const ROW_GAP = 18;

/**
 * @param {HTMLElement[]} boxes
 * @param {Edge[]} edges
 * @param {Size} size
 */
export function flow(boxes, edges, { width, height, gap }) {
  const places = arrange(boxes.length, edges).map(({ column, row }) => ({
    x: column * (width + gap),
    y: row * (height + ROW_GAP),
  }));
  const curves = edges.map(({ from, to, label }) => {
    const [a, b] = [places[from], places[to]];
    if (!a || !b) return null;
    const [x1, y1, x2, y2] = [a.x + width, a.y + height / 2, b.x - 1, b.y + height / 2];
    const d = `M${x1} ${y1}C${x1 + gap / 2} ${y1} ${x2 - gap / 2} ${y2} ${x2} ${y2}m-6 -4l6 4l-6 4`;
    return [svg("path", { d }), label && svg("text", { x: (x1 + x2) / 2, y: (y1 + y2) / 2 - 7 }, label)];
  });
  const placed = places.map(({ x, y }, index) => h("div", { "--x": `${x}px`, "--y": `${y}px` }, boxes[index]));
  const extent = {
    width: Math.max(0, ...places.map(({ x }) => x)) + width,
    height: Math.max(0, ...places.map(({ y }) => y)) + height,
  };
  const sizes = { "--width": `${width}px`, "--height": `${height}px` };
  return h("div", { class: "scroll" }, h("div", { class: "flow", ...sizes }, svg("svg", extent, curves), placed));
}

/**
 * A box goes one column after its furthest input, and as near to the mean row of its inputs as there is room.
 * @param {number} count
 * @param {Edge[]} edges
 */
function arrange(count, edges) {
  const inputs = Map.groupBy(edges, (edge) => edge.to);
  /** @type {({column: number, row: number} | null)[]} */
  const places = [];
  const taken = new Set();
  /**
   * @param {number} box
   * @returns {{column: number, row: number} | null} Null for a box that is being placed, which means a cycle.
   */
  function place(box) {
    const known = places[box];
    if (known !== undefined) return known;
    places[box] = null;
    const before = (inputs.get(box) ?? []).flatMap((edge) => place(edge.from) ?? []);
    const column = Math.max(-1, ...before.map((input) => input.column)) + 1;
    const below = Math.max(-1, ...places.map((other) => other?.row ?? -1)) + 1;
    let row = before.length ? Math.floor(before.reduce((sum, input) => sum + input.row, 0) / before.length) : below;
    while (taken.has(`${column} ${row}`)) row += 1;
    taken.add(`${column} ${row}`);
    places[box] = { column, row };
    return { column, row };
  }
  return Array.from({ length: count }, (_, box) => place(box) ?? { column: 0, row: 0 });
}
