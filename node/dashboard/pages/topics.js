// The list of topics, and making one.

import { call, path } from "../api.js";
import { numberOrNull, openDialog, pairs } from "../dialog.js";
import { h } from "../dom.js";
import { bytes, rate } from "../format.js";
import { live } from "../page.js";
import { go, param } from "../route.js";
import { figures, mainTable } from "../table.js";
import { badge, button, card, empty, field, filterBox, heading, link, passesFilter, toggle } from "../widgets.js";

/** @typedef {import("../api.js").Schemas} Schemas */

/** @type {import("../page.js").Page} */
export function topicsPage(signal) {
  const list = live(signal, () => call("TopicList", "/topics"), draw);
  /** @param {Schemas["TopicList"]} data */
  function draw(data) {
    const topics = data.topics.filter((topic) => param("internal") || !topic.internal);
    if (!topics.length) return empty("No topics yet", "Create one here, or run:", "skidway topic create orders -p 3");
    const shown = topics.filter((topic) => passesFilter(topic.name));
    if (!shown.length) return empty("No topic matches", "Try a shorter filter.");
    return card(
      null,
      mainTable(shown, COLUMNS, () => list.redraw()),
    );
  }
  const tools = [toggle("Internal", "internal", list.redraw), filterBox(list.redraw)];
  return [heading("Topics", tools, button("Create topic", create, "primary")), list.element];
}

/** @type {import("../table.js").Column<Schemas["TopicSummary"]>[]} */
const COLUMNS = [
  { title: "Name", cell: (topic) => [link("topics", topic.name), topicBadges(topic)], sort: (topic) => topic.name },
  figures("Partitions", (topic) => topic.partitions),
  figures("Replicas", (topic) => topic.replication_factor),
  figures("Records", (topic) => topic.records),
  figures("Size", (topic) => topic.size_bytes, bytes),
  figures("Rate", (topic) => topic.records_per_second, rate),
  figures("Lag", (topic) => topic.lag),
];

/** @param {Schemas["TopicSummary"]} topic */
export function topicBadges(topic) {
  return [
    topic.internal && badge("internal"),
    topic.leaderless_partitions > 0 && badge(`${topic.leaderless_partitions} without a leader`, "bad"),
    topic.under_replicated_partitions > 0 && badge(`${topic.under_replicated_partitions} under-replicated`, "warn"),
    topic.stale && badge("stale"),
  ];
}

function create() {
  const name = h("input", { required: true, autocomplete: "off" });
  const count = () => h("input", { type: "number", min: 1, placeholder: "The cluster's default" });
  const [partitions, replicas] = [count(), count()];
  const settings = h("textarea", { rows: 3, placeholder: "cleanup.policy=compact", spellcheck: "false" });
  const fields = [
    field("Name", name),
    h("div", { class: "row" }, field("Partitions", partitions), field("Replicas", replicas)),
    field("Settings", settings, "One name=value on each line."),
  ];
  openDialog("Create topic", fields, "Create", async () => {
    /** @type {Schemas["TopicCreation"]} */
    const body = {
      name: name.value.trim(),
      partitions: numberOrNull(partitions),
      replication_factor: numberOrNull(replicas),
      settings: Object.fromEntries(pairs(settings.value)),
    };
    await call("TopicView", "/topics", { body });
    go(path`#/topics/${body.name}`);
  });
}
