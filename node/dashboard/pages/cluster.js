// The machines: brokers and their disks, the quorum, moving partitions and open transactions.

import { call } from "../api.js";
import { h } from "../dom.js";
import { bytes, clock, count, milliseconds, partitions, percent, UNKNOWN } from "../format.js";
import { live } from "../page.js";
import { figures, table } from "../table.js";
import { badge, card, heading, link, meter } from "../widgets.js";

/** @typedef {import("../api.js").Schemas} Schemas */

const MAX_ROWS = 100;
const NEARLY_FULL = 0.9;

/** @type {import("../page.js").Page} */
export function clusterPage(signal) {
  const load = async () => {
    const [cluster, open] = await Promise.all([
      call("ClusterView", "/cluster"),
      call("TransactionList", "/transactions"),
    ]);
    return { ...cluster, transactions: open.transactions };
  };
  const region = live(signal, load, (data) => [
    card("Brokers", brokers(data)),
    h("div", { class: "columns" }, card("Quorum", quorum(data)), card("Reassignments", reassignments(data))),
    card("Open transactions", transactions(data.transactions)),
    h(
      "p",
      { class: "muted" },
      "Cluster ",
      h("code", {}, data.id),
      " · ",
      h("a", { href: "api/v1/openapi.json" }, "OpenAPI"),
      " · ",
      h("a", { href: "metrics" }, "Metrics"),
    ),
  ]);
  return [heading("Cluster"), region.element];
}

/** @param {string} text */
const none = (text) => h("p", { class: "muted" }, text);

/** @param {Schemas["ClusterView"]} cluster */
function brokers({ brokers, quorum }) {
  const state = (/** @type {Schemas["BrokerView"]} */ { id, live, report }) => [
    badge(live ? "live" : "down"),
    id === quorum?.leader && badge("controller"),
    report?.stale && badge(`stale since ${clock(report.at_ms)}`, "warn"),
  ];
  const disk = (/** @type {Schemas["BrokerView"]} */ { report }) => {
    if (!report?.disk_bytes) return UNKNOWN;
    const used = 1 - (report.disk_free_bytes ?? 0) / report.disk_bytes;
    const bar = meter(used, used > NEARLY_FULL ? "bad" : "plain");
    return h("span", { class: "unbroken", title: report.data_directory }, bar, `${bytes(report.disk_free_bytes)} free`);
  };
  return table(brokers, [
    { title: "Id", cell: (broker) => broker.id },
    { title: "State", cell: state },
    { title: "Address", cell: (broker) => broker.addresses.join(", ") },
    { title: "Rack", cell: (broker) => broker.rack ?? UNKNOWN },
    figures("Leads", (broker) => broker.leaders),
    figures("Replicas", (broker) => broker.replicas),
    figures("Logs", (broker) => broker.report?.log_bytes, bytes),
    { title: "Disk", cell: disk },
    figures("Up for", (broker) => (broker.report?.stale ? null : broker.report?.uptime_ms), milliseconds),
    { title: "Version", cell: (broker) => broker.report?.version ?? UNKNOWN },
  ]);
}

/** @param {Schemas["ClusterView"]} cluster */
function quorum({ quorum }) {
  if (!quorum) return none("There is no controller: a majority of the voters must be running.");
  return [
    none(`Term ${quorum.term}, with ${quorum.committed} metadata records committed.`),
    table(quorum.members, [
      { title: "Node", cell: (member) => member.id },
      { title: "Role", cell: ({ id, voter }) => (id === quorum.leader ? "leader" : voter ? "voter" : "observer") },
      figures("Records behind", (member) => member.lag),
      figures("Last heard", (member) => member.heard_at_ms, clock),
    ]),
  ];
}

/** @param {Schemas["ClusterView"]} cluster */
function reassignments({ reassignments }) {
  if (!reassignments.length) return none("No partition is moving.");
  return [
    table(reassignments.slice(0, MAX_ROWS), [
      { title: "Partition", cell: (move) => [link("topics", move.topic), `-${move.partition}`] },
      { title: "Replicas", cell: (move) => `${move.from.join(", ")} → ${move.to.join(", ")}` },
      { title: "Copied", cell: (move) => [meter(move.done), percent(move.done)] },
    ]),
    reassignments.length > MAX_ROWS && none(`And ${count(reassignments.length - MAX_ROWS)} more.`),
  ];
}

/** @param {Schemas["TransactionView"][]} open */
function transactions(open) {
  if (!open.length) return none("No transaction is open.");
  return [
    table(open.toSorted((a, b) => b.open_ms - a.open_ms).slice(0, MAX_ROWS), [
      { title: "Transactional id", cell: (each) => [each.id, each.stale && badge("stale")] },
      { title: "State", cell: (each) => each.state },
      { title: "Producer", cell: (each) => each.producer_id, number: true },
      figures("Open for", (each) => each.open_ms, milliseconds),
      figures("Times out after", (each) => each.timeout_ms, milliseconds),
      { title: "Partitions", cell: (each) => partitions(each.partitions) },
    ]),
    open.length > MAX_ROWS && none(`And ${count(open.length - MAX_ROWS)} newer ones.`),
  ];
}
