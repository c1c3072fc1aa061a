// Is everything well, and if not, what is not?

import { call } from "../api.js";
import { chart } from "../chart.js";
import { h } from "../dom.js";
import { byteRate, compact, count, milliseconds, rate, seconds, some } from "../format.js";
import { live } from "../page.js";
import { figures, table } from "../table.js";
import { badge, card, heading, link, tiles } from "../widgets.js";
import { groupLink } from "./groups.js";

/** @typedef {import("../api.js").Schemas} Schemas */

const WORST_GROUPS = 5;

/** @type {import("../page.js").Page} */
export function overviewPage(signal) {
  return [heading("Overview"), live(signal, load, draw).element];
}

async function load() {
  const [cluster, { samples }, { groups }, jobs] = await Promise.all([
    call("ClusterView", "/cluster"),
    call("HistoryView", "/cluster/history"),
    call("GroupList", "/groups"),
    call("JobList", "/jobs").catch(() => null),
  ]);
  return { cluster, samples, groups, jobs, warnings: cluster.warnings };
}

/** @param {Awaited<ReturnType<typeof load>>} data */
function draw({ cluster, samples, groups, jobs }) {
  const times = samples.map((sample) => sample.at_ms);
  const series = (/** @type {string} */ name, /** @type {keyof Schemas["Sample"]} */ key) => ({
    name,
    values: samples.map((sample) => sample[key]),
  });
  const running = jobs && `${jobs.filter((job) => job.state === "running").length} of ${jobs.length}`;
  return [
    verdict(cluster),
    tiles(
      ["Brokers live", `${cluster.brokers.filter((broker) => broker.live).length} of ${cluster.brokers.length}`],
      ["Topics", count(cluster.topics)],
      ["Partitions", count(cluster.partitions)],
      ["Groups", count(groups.length)],
      ["Jobs running", running ?? count(null)],
    ),
    h(
      "div",
      { class: "columns" },
      card(
        "Throughput",
        chart(times, [series("In", "bytes_in_per_second"), series("Out", "bytes_out_per_second")], byteRate),
      ),
      card("Records", chart(times, [series("Written", "records_per_second")], rate)),
      card(
        "Produce latency",
        chart(times, [series("Median", "produce_p50_ms"), series("99th percentile", "produce_p99_ms")], milliseconds),
      ),
      card("Worst lag", chart(times, [series("Records", "worst_lag")], compact)),
      card("Furthest behind", behind(groups)),
      card("Jobs in trouble", troubled(jobs)),
    ),
  ];
}

/** @param {Schemas["ClusterView"]} cluster */
function verdict({ health, brokers }) {
  const title = { healthy: "Healthy", degraded: "Degraded", critical: "Critical" }[health.verdict];
  const allWell = `${some(brokers.length, "broker")} running, every partition in sync, and no job failed.`;
  const reasons = health.reasons.length ? health.reasons.map((reason) => reason.text) : [allWell];
  const list = reasons.map((text) => h("li", {}, text));
  return h("section", { class: `health ${health.verdict}` }, h("h2", {}, title), h("ul", {}, list));
}

/** @param {Schemas["GroupSummary"][]} groups */
function behind(groups) {
  const worst = groups.filter((group) => group.lag > 0).toSorted((a, b) => b.lag - a.lag);
  if (!worst.length) return h("p", { class: "muted" }, "No group is behind.");
  return table(worst.slice(0, WORST_GROUPS), [
    { title: "Group", cell: groupLink },
    figures("Records", (group) => group.lag),
    figures("Time", (group) => group.lag_seconds, seconds),
  ]);
}

/** @param {Schemas["JobView"][] | null} jobs */
function troubled(jobs) {
  const failing = jobs?.filter((job) => job.state === "failed" || job.state === "restarting");
  if (!failing?.length)
    return h("p", { class: "muted" }, jobs ? "No job is failing." : "The jobs cannot be listed now.");
  return table(failing, [
    { title: "Job", cell: (job) => link("jobs", job.name) },
    { title: "State", cell: (job) => badge(job.state) },
    { title: "Cause", cell: (job) => job.error },
  ]);
}
