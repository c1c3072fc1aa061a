// One group: its lag over time and by partition, and its members.

import { call, path, remove } from "../api.js";
import { chart } from "../chart.js";
import { confirmDeletion } from "../dialog.js";
import { fill, h } from "../dom.js";
import { compact, count, partitions, seconds, UNKNOWN } from "../format.js";
import { live } from "../page.js";
import { go } from "../route.js";
import { figures, mainTable, table } from "../table.js";
import { badge, button, card, heading, link, notice, tiles } from "../widgets.js";
import { catchUp, jobOf, stateBadge, trend } from "./groups.js";
import { seek } from "./seek.js";

/** @typedef {import("../api.js").Schemas} Schemas */

/** @type {import("../page.js").Page} */
export function groupPage(signal, name) {
  const [route, badges, job] = [path`/groups/${name}`, h("span"), jobOf(name)];
  /** @type {string[]} */
  let topics = [];
  const group = live(signal, () => call("GroupView", route), draw);

  /**
   * @param {Schemas["GroupView"]} view
   * @returns {import("../dom.js").Child}
   */
  function draw(view) {
    const { summary, history } = view;
    topics = summary.topics;
    fill(badges, stateBadge(summary), summary.stale && badge("stale"));
    const lags = { name: "Records", values: history.map((sample) => sample.lag) };
    return [
      job !== null && notice("plain", "This group only shows the progress of the job ", link("jobs", job), "."),
      tiles(
        ["Lag", count(summary.lag)],
        ["Behind by", seconds(summary.lag_seconds)],
        ["Trend", trend(summary)],
        ["Catches up in", catchUp(summary)],
        ["Members", count(summary.members)],
      ),
      card(
        "Lag",
        chart(
          history.map((sample) => sample.at_ms),
          [lags],
          compact,
        ),
      ),
      card("Partitions", offsets(view, group.redraw)),
      job === null && card("Members", members(view)),
    ];
  }
  const erase = () =>
    confirmDeletion("group", name, "Its consumers will start again wherever auto.offset.reset says.", async () => {
      await remove(route);
      go("#/groups");
    });
  const reset = () => seek(name, topics, group.refresh);
  const tools = job === null && [button("Delete", erase, "danger"), button("Reset offsets", reset, "primary")];
  return [heading([name, badges], tools), group.element];
}

/**
 * @param {Schemas["GroupView"]} view
 * @param {() => void} redraw
 */
function offsets({ offsets, members }, redraw) {
  if (!offsets.length) return h("p", { class: "muted" }, "The group has committed nothing yet.");
  const owner = (/** @type {Schemas["OffsetView"]} */ { topic, partition }) =>
    members.find(({ assignment }) => Object.hasOwn(assignment, topic) && assignment[topic]?.includes(partition));
  /** @type {import("../table.js").Column<Schemas["OffsetView"]>[]} */
  const columns = [
    {
      title: "Topic",
      cell: (row) => [link("topics", row.topic), row.stale && badge("stale")],
      sort: (row) => row.topic,
    },
    figures("Partition", (row) => row.partition),
    { title: "Committed", cell: (row) => row.offset, number: true },
    { title: "End", cell: (row) => row.end ?? UNKNOWN, number: true },
    figures("Lag", (row) => row.lag),
    figures("Behind by", (row) => row.lag_seconds, seconds),
    { title: "Client", cell: (row) => owner(row)?.client_id ?? UNKNOWN },
  ];
  return mainTable(offsets, columns, redraw);
}

/** @param {Schemas["GroupView"]} view */
function members({ members, assignor, summary }) {
  if (!members.length) return h("p", { class: "muted" }, "No consumer is connected, so its offsets can be reset.");
  return [
    h("p", { class: "muted" }, `Protocol: ${summary.protocol}. Assignor: ${assignor ?? UNKNOWN}.`),
    table(members, [
      { title: "Client", cell: (member) => member.client_id },
      { title: "Host", cell: (member) => member.host },
      { title: "Member", cell: (member) => h("code", {}, member.instance_id ?? member.id) },
      { title: "Assigned", cell: (member) => partitions(member.assignment) || UNKNOWN },
    ]),
  ];
}
