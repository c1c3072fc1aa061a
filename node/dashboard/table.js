// Tables. A page's main one can be sorted and paged, with both kept in the URL.

import { h } from "./dom.js";
import { count } from "./format.js";
import { param, remember } from "./route.js";
import { button } from "./widgets.js";

/**
 * @template T
 * @typedef {object} Column
 * @property {string} title
 * @property {(row: T) => import("./dom.js").Child} cell
 * @property {(row: T) => number | string | null | undefined} [sort] Makes the column sortable.
 * @property {boolean} [number] Aligns it to the right.
 */

const PAGE_ROWS = 100;

/**
 * A column of numbers.
 * @template T
 * @param {string} title
 * @param {(row: T) => number | null | undefined} value
 * @param {(value: number | null | undefined) => string} [write]
 * @returns {Column<T>}
 */
export function figures(title, value, write = count) {
  return { title, cell: (row) => write(value(row)), sort: value, number: true };
}

/**
 * @template T
 * @param {T[]} rows
 * @param {Column<T>[]} columns
 * @param {(column: Column<T>) => import("./dom.js").Child} [head]
 */
export function table(rows, columns, head = (column) => column.title) {
  const align = (/** @type {Column<T>} */ column) => ({ class: column.number && "number" });
  const heads = columns.map((column) => h("th", align(column), head(column)));
  const cells = (/** @type {T} */ row) => columns.map((column) => h("td", align(column), column.cell(row)));
  const body = rows.map((row) => h("tr", {}, cells(row)));
  return h("div", { class: "scroll" }, h("table", {}, h("thead", {}, h("tr", {}, heads)), h("tbody", {}, body)));
}

/**
 * @template T
 * @param {T[]} rows
 * @param {Column<T>[]} columns
 * @param {() => void} redraw
 */
export function mainTable(rows, columns, redraw) {
  const isDescending = param("sort").startsWith("-");
  const sorted = columns.find((column) => column.title === param("sort").replace(/^-/, ""));
  const key = (/** @type {T} */ row) => sorted?.sort?.(row) ?? Number.NEGATIVE_INFINITY;
  const ordered = rows.toSorted(
    (a, b) => (Number(key(a) > key(b)) - Number(key(a) < key(b))) * (isDescending ? -1 : 1),
  );
  const change = (/** @type {import("./api.js").Query} */ changes) => () => {
    remember(changes);
    redraw();
  };
  const head = (/** @type {Column<T>} */ column) => {
    const descends = column === sorted ? !isDescending : column.number;
    const label = column.title + (column === sorted ? (isDescending ? " ↓" : " ↑") : "");
    const resort = change({ sort: (descends ? "-" : "") + column.title, page: "" });
    return column.sort ? button(label, resort, "quiet") : label;
  };

  const pages = Math.max(1, Math.ceil(rows.length / PAGE_ROWS));
  const page = Math.max(1, Math.min(pages, Math.floor(Number(param("page"))) || 1));
  const [first, end] = [(page - 1) * PAGE_ROWS, Math.min(rows.length, page * PAGE_ROWS)];
  const pager = h(
    "div",
    { class: "pager" },
    page > 1 && button("Previous", change({ page: page - 1 })),
    h("span", { class: "muted" }, `${count(first + 1)} to ${count(end)} of ${count(rows.length)}`),
    page < pages && button("Next", change({ page: page + 1 })),
  );
  return [table(ordered.slice(first, end), columns, head), pages > 1 && pager];
}
