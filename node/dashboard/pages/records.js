// Browsing a topic's records: by page, as a live tail, or by searching. The newest are at the top.

import { call, causeOf, lines, path } from "../api.js";
import { fill, h } from "../dom.js";
import { bytes, percent, some, time } from "../format.js";
import { live } from "../page.js";
import { changed, go, param } from "../route.js";
import { button, card, empty, field, meter, notice, select } from "../widgets.js";
import { recordTable } from "./record.js";

/** @typedef {import("../api.js").Schemas} Schemas */

const TAIL_INTERVAL_MS = 1000;
const AFRESH = { cursor: "", direction: "", tail: "", open: "" };

/**
 * @param {AbortSignal} signal
 * @param {string} topic
 * @param {number} partitions
 */
export function recordsTab(signal, topic, partitions) {
  const cursor = param("cursor");
  const query = {
    partition: param("partition"),
    from: cursor ? "" : param("from"),
    cursor,
    direction: param("direction"),
  };
  return card(null, controls(partitions), param("text") ? search(signal, topic, query) : pages(signal, topic, query));
}

/**
 * The controls for a position: a kind, and an offset or a time if the kind needs one.
 * @param {string} label
 * @param {string} position As the API spells it.
 */
export function positionFields(label, position) {
  const usual = ["start", "end"].find((word) => word === (position || "end"));
  /** @type {[string, string][]} */
  const kinds = [
    ["end", "Newest"],
    ["start", "Oldest"],
    ["offset", "Offset"],
    ["time", "Time"],
  ];
  const kind = select(kinds, usual ?? (position.startsWith("@") ? "time" : "offset"));
  const offset = h("input", {
    required: true,
    pattern: "-?[0-9]+",
    placeholder: "42, or -10",
    size: 14,
    value: kind.value === "offset" && position,
  });
  const atMs = (kind.value === "time" && Number(position.slice(1))) || Date.now();
  const moment = h("input", { type: "datetime-local", required: true, step: 1, value: time(atMs).slice(0, 19) });
  const place = h("div", { class: "optional" });
  const reveal = () => fill(place, { offset: field("Offset", offset), time: field("Time", moment) }[kind.value]);
  kind.addEventListener("change", reveal);
  reveal();
  const value = () =>
    ({ offset: offset.value, time: `@${new Date(moment.value).getTime()}` })[kind.value] ?? kind.value;
  return { elements: [field(label, kind), place], value };
}

/** @param {number} partitions */
function controls(partitions) {
  /** @type {[string, string][]} */
  const indexes = Array.from({ length: partitions }, (_, index) => [`${index}`, `${index}`]);
  const partition = select([["", "All"], ...indexes], param("partition"));
  const from = positionFields("From", param("from"));
  const text = h("input", { type: "search", value: param("text"), placeholder: "Text in a key, value or header" });
  const onsubmit = (/** @type {Event} */ event) => {
    event.preventDefault();
    go(
      changed({
        ...AFRESH,
        partition: partition.value,
        from: from.value() === "end" ? "" : from.value(),
        text: text.value,
      }),
    );
  };
  const isTailing = Boolean(param("tail"));
  const tail = () =>
    go(changed({ ...AFRESH, partition: partition.value, from: "", text: "", tail: isTailing ? "" : "1" }));
  return h(
    "form",
    { class: "controls", onsubmit },
    field("Partition", partition),
    from.elements,
    h("div", { class: "wide" }, field("Search", text)),
    h("button", {}, "Show"),
    button(isTailing ? "Stop tail" : "Live tail", tail, isTailing ? "primary" : ""),
  );
}

/**
 * @param {AbortSignal} signal
 * @param {string} topic
 * @param {import("../api.js").Query} query
 */
function pages(signal, topic, query) {
  /** @param {Schemas["Page"]} page */
  function draw({ records, older, newer }) {
    const step = (/** @type {string} */ label, /** @type {string | null | undefined} */ cursor) =>
      cursor && button(label, () => go(changed({ ...AFRESH, cursor, direction: label.toLowerCase() })));
    const nothing =
      older || newer
        ? empty("No records here", "Page on, or start somewhere else.")
        : empty("No records yet", "Use Produce above, or run:", `echo hello | skidway topic produce ${topic}`);
    return [
      records.length ? recordTable(topic, records.toReversed()) : nothing,
      h("div", { class: "pager" }, step("Newer", newer), step("Older", older)),
    ];
  }
  const load = () => call("Page", path`/topics/${topic}/records`, { query });
  return live(signal, load, draw, param("tail") ? TAIL_INTERVAL_MS : Number.POSITIVE_INFINITY).element;
}

/**
 * @param {AbortSignal} leaving
 * @param {string} topic
 * @param {import("../api.js").Query} query
 */
function search(leaving, topic, query) {
  const [progress, ending, results] = [h("span", { role: "status" }, "Searching…"), h("span"), h("div")];
  const cancelling = new AbortController();
  const signal = AbortSignal.any([leaving, cancelling.signal]);
  fill(
    ending,
    button("Cancel", () => cancelling.abort()),
  );
  const direction = query.direction || (query.from ? "newer" : "older");
  /** @type {Schemas["RecordView"][]} */
  const found = [];

  async function run() {
    const options = { query: { ...query, direction, text: param("text") }, signal };
    for await (const events of lines("SearchEvent", path`/topics/${topic}/search`, options)) {
      const matches = events.flatMap((event) => (event.kind === "match" ? [event.record] : []));
      found.push(...matches);
      if (matches.length)
        fill(
          results,
          recordTable(
            topic,
            found.toSorted((a, b) => b.timestamp - a.timestamp),
          ),
        );
      for (const event of events) {
        if (event.kind === "progress") {
          const scanned = `${some(event.scanned_records, "record")} (${bytes(event.scanned_bytes)}, ${percent(event.done)})`;
          fill(progress, meter(event.done), `${found.length} found in ${scanned}`);
        }
        if (event.kind !== "end") continue;
        const { cursor, warnings } = event;
        fill(ending, cursor ? button("Search further", () => go(changed({ cursor, direction, open: "" }))) : "Done.");
        if (!found.length)
          fill(results, empty("Nothing matches", "The search ignores case, and reads committed records."));
        results.prepend(...warnings.map((warning) => notice("warn", warning)));
        return;
      }
    }
    fill(ending, signal.aborted ? "Cancelled." : "The search was cut off.");
  }
  run().catch((error) => fill(ending, notice("bad", causeOf(error))));
  return [h("div", { class: "progress" }, progress, ending), results];
}
