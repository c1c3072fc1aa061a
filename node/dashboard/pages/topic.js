// One topic: its figures, and tabs for records, partitions, readers and settings.

import { call, path, remove } from "../api.js";
import { confirmDeletion, openDialog } from "../dialog.js";
import { fill, h } from "../dom.js";
import { bytes, count, percent, rate, UNKNOWN } from "../format.js";
import { live } from "../page.js";
import { changed, go } from "../route.js";
import { figures, mainTable } from "../table.js";
import { badge, button, card, empty, field, heading, meter, tabs, tiles } from "../widgets.js";
import { groupLink } from "./groups.js";
import { produce } from "./produce.js";
import { recordsTab } from "./records.js";
import { settingsTab } from "./topic-settings.js";
import { topicBadges } from "./topics.js";

/** @typedef {import("../api.js").Schemas} Schemas */

/** A partition this much above the mean is marked. */
const NOTABLE_SKEW = 0.5;

/** @type {import("../page.js").Page} */
export function topicPage(signal, name) {
  const route = path`/topics/${name}`;
  const [tab, badges, below] = [tabs("Records", "Partitions", "Readers", "Settings"), h("span"), h("div")];
  const topic = live(signal, () => call("TopicView", route), draw);

  /**
   * @param {Schemas["TopicView"]} view
   * @returns {import("../dom.js").Child}
   */
  function draw(view) {
    const { summary } = view;
    fill(badges, topicBadges(summary));
    // The records keep their own state, so they are made once and stay outside what is drawn again.
    if (tab.chosen === "records" && !below.firstChild) fill(below, recordsTab(signal, name, summary.partitions));
    return [
      tiles(
        ["Records", count(summary.records)],
        ["Size", bytes(summary.size_bytes)],
        ["Rate", rate(summary.records_per_second)],
        ["Partitions", count(summary.partitions)],
        ["Replicas", count(summary.replication_factor)],
        ["Worst lag", count(summary.lag)],
      ),
      tab.element,
      tab.chosen === "partitions" && partitions(view, route, topic),
      tab.chosen === "readers" && readers(view, topic.redraw),
      tab.chosen === "settings" && settingsTab(view, route, topic.refresh),
    ];
  }
  const erase = () =>
    confirmDeletion("topic", name, "Its records cannot be brought back.", async () => {
      await remove(route);
      go("#/topics");
    });
  const tools = [button("Delete", erase, "danger"), button("Produce", () => produce(name), "primary")];
  return [heading([name, badges], tools), topic.element, below];
}

/**
 * @param {Schemas["TopicView"]} view
 * @param {string} route
 * @param {{redraw: () => void, refresh: () => void}} region
 */
function partitions({ partitions }, route, { redraw, refresh }) {
  const largest = Math.max(1, ...partitions.map((partition) => partition.size_bytes ?? 0));
  /** @type {import("../table.js").Column<Schemas["PartitionView"]>[]} */
  const columns = [
    {
      title: "Partition",
      cell: ({ index, stale }) => [
        h("a", { href: changed({ tab: "", partition: index, cursor: "", sort: "", page: "" }) }, index),
        stale && badge("stale"),
      ],
      sort: (row) => row.index,
    },
    { title: "Leader", cell: (row) => row.leader ?? badge("none", "bad"), sort: (row) => row.leader },
    {
      title: "Replicas",
      cell: ({ replicas, isr }) =>
        replicas.map((id) => (isr.includes(id) ? badge(`${id}`) : badge(`${id} out of sync`, "warn"))),
    },
    { title: "In sync", cell: (row) => `${row.isr.length} of ${row.replicas.length}`, sort: (row) => row.isr.length },
    { title: "Start", cell: (row) => row.start ?? UNKNOWN, number: true },
    { title: "End", cell: (row) => row.end ?? UNKNOWN, number: true },
    figures("Size", (row) => row.size_bytes, bytes),
    {
      title: "Skew",
      cell: ({ size_bytes, skew }) => [
        meter((size_bytes ?? 0) / largest, skew > NOTABLE_SKEW ? "warn" : "plain"),
        `${skew >= 0.005 ? "+" : ""}${percent(skew)}`,
      ],
      sort: (row) => row.skew,
    },
  ];
  function grow() {
    const total = h("input", {
      type: "number",
      required: true,
      min: partitions.length + 1,
      value: partitions.length + 1,
    });
    const hint = "Keys will map to other partitions than before. This cannot be undone.";
    openDialog("Add partitions", field("New total", total, hint), "Add", async () => {
      await call("TopicView", route, { method: "PATCH", body: { partitions: Number(total.value) } });
      refresh();
    });
  }
  return card(
    null,
    mainTable(partitions, columns, redraw),
    h("div", { class: "pager" }, button("Add partitions", grow)),
  );
}

/**
 * @param {Schemas["TopicView"]} view
 * @param {() => void} redraw
 */
function readers({ groups }, redraw) {
  const rows = Object.entries(groups).map(([name, lag]) => ({ name, lag }));
  if (!rows.length)
    return empty("Nothing reads this topic", "A group or a job appears here once it commits an offset.");
  /** @type {import("../table.js").Column<(typeof rows)[0]>[]} */
  const columns = [{ title: "Reader", cell: groupLink, sort: (row) => row.name }, figures("Lag", (row) => row.lag)];
  return card(null, mainTable(rows, columns, redraw));
}
