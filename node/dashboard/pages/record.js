// Showing records: a row for each, which opens to its key, headers and value.

import { call, causeOf, path } from "../api.js";
import { fill, h } from "../dom.js";
import { bytes, time } from "../format.js";
import { param, remember } from "../route.js";
import { badge, button, notice } from "../widgets.js";

/** @typedef {import("../api.js").Schemas["RecordView"]} RecordView */
/** @typedef {import("../api.js").Schemas["Data"]} Data */

const PREVIEW_CHARACTERS = 300;
const HEX_ROW = 16;
const COLUMNS = ["Time", "Partition", "Offset", "Key", "Value"];

/**
 * @param {string} topic
 * @param {RecordView[]} records
 */
export function recordTable(topic, records) {
  const head = h(
    "tr",
    {},
    COLUMNS.map((title) => h("th", {}, title)),
  );
  const rows = records.map((record) => recordRows(topic, record));
  return h("div", { class: "scroll" }, h("table", { class: "records" }, h("thead", {}, head), rows));
}

/**
 * @param {string} topic
 * @param {RecordView} record
 */
function recordRows(topic, record) {
  const [id, details] = [`${record.partition}:${record.offset}`, h("td", { colspan: COLUMNS.length })];
  const opened = h("tr", { class: "opened", hidden: true }, details);
  function flip() {
    opened.hidden = !opened.hidden;
    if (!opened.hidden) showDetails(details, topic, record);
  }
  const onclick = () => {
    flip();
    remember({ open: opened.hidden ? "" : id });
  };
  const value = [record.headers.length > 0 && badge("headers"), preview(record.value) ?? badge("tombstone", "warn")];
  const cells = [
    h("button", { type: "button", class: "quiet" }, time(record.timestamp)),
    record.partition,
    record.offset,
    preview(record.key),
    value,
  ];
  if (param("open") === id) flip();
  return h(
    "tbody",
    {},
    h(
      "tr",
      { onclick },
      cells.map((cell) => h("td", {}, cell)),
    ),
    opened,
  );
}

/**
 * @param {Element} place
 * @param {string} topic
 * @param {RecordView} record
 */
function showDetails(place, topic, record) {
  const { key, value, headers } = record;
  const json = typeof value === "string" ? indented(value) : null;
  const views = [json !== null && "JSON", "Text", "Hex"].filter((view) => view !== false);
  const usual = typeof value === "string" ? views[0] : "Hex";
  const view = views.find((each) => each === param("view")) ?? usual;
  const show = (/** @type {Data} */ data) => (view === "Hex" || typeof data !== "string" ? hex(data) : data);
  const choose = (/** @type {string} */ chosen) => () => {
    remember({ view: chosen });
    showDetails(place, topic, record);
  };
  const loadAll = () =>
    call("RecordView", path`/topics/${topic}/records/${record.partition}/${record.offset}`).then(
      (whole) => showDetails(place, topic, whole),
      (error) => place.append(notice("bad", causeOf(error))),
    );
  const part = (/** @type {string} */ label, /** @type {import("../dom.js").Child} */ text) => [
    h("h3", {}, label),
    h("pre", {}, text),
  ];
  const asText = (/** @type {Data} */ data) => new TextDecoder().decode(bytesOf(data));
  const shown =
    value === null || value === undefined ? null : { JSON: json, Text: asText(value), Hex: hex(value) }[view ?? "Text"];
  fill(
    place,
    h(
      "div",
      { class: "tools" },
      views.map((each) => button(each, choose(each), each === view ? "primary" : "")),
    ),
    key !== null && key !== undefined && part("Key", show(key)),
    headers.length > 0 &&
      part(
        "Headers",
        headers.map((header) => `${inline(header.key)}: ${inline(header.value) ?? "(null)"}\n`),
      ),
    shown === null
      ? h("p", {}, "This is a tombstone: it has no value, and deletes its key.")
      : part(`Value, ${bytes(record.value_bytes)}`, shown),
    record.truncated && notice("plain", "Only the beginning is shown. ", button("Load all of it", loadAll)),
  );
}

/** @param {Data | null | undefined} data */
function inline(data) {
  if (data === null || data === undefined) return null;
  return typeof data === "string" ? data : `0x${Array.from(bytesOf(data), twoDigits).join("")}`;
}

/** @param {Data | null | undefined} data */
function preview(data) {
  return inline(data)?.slice(0, PREVIEW_CHARACTERS);
}

/** @param {Data} data */
function bytesOf(data) {
  if (typeof data === "string") return new TextEncoder().encode(data);
  return Uint8Array.from(atob(data.base64), (character) => character.charCodeAt(0));
}

/** @param {number} byte */
function twoDigits(byte) {
  return byte.toString(16).padStart(2, "0");
}

/** @param {Data} data */
function hex(data) {
  const all = bytesOf(data);
  const lines = [];
  for (let at = 0; at < all.length; at += HEX_ROW) {
    const row = [...all.subarray(at, at + HEX_ROW)];
    const letters = row.map((byte) => (byte >= 32 && byte < 127 ? String.fromCharCode(byte) : "."));
    lines.push(
      `${at.toString(16).padStart(8, "0")}  ${row
        .map(twoDigits)
        .join(" ")
        .padEnd(3 * HEX_ROW)} ${letters.join("")}`,
    );
  }
  return lines.join("\n");
}

/**
 * Lays JSON out token by token, because parsing and printing it would round large numbers and drop repeated keys.
 * @param {string} text
 */
function indented(text) {
  try {
    JSON.parse(text);
  } catch {
    return null;
  }
  let depth = 0;
  const newline = (/** @type {number} */ change) => {
    depth += change;
    return `\n${"  ".repeat(Math.min(depth, 40))}`;
  };
  return text.replace(/"(?:[^"\\]|\\.)*"|\{\s*\}|\[\s*\]|[{}[\],:]|\s+/g, (token) => {
    if (token === "{" || token === "[") return token + newline(1);
    if (token === "}" || token === "]") return newline(-1) + token;
    if (token === ",") return token + newline(0);
    return token === ":" ? ": " : token.trim();
  });
}
