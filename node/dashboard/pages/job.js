// One job: what it is doing and why, and the orders that it can be given.

import { call, path, remove } from "../api.js";
import { confirmDeletion, openDialog } from "../dialog.js";
import { fill, h } from "../dom.js";
import { count, milliseconds, time } from "../format.js";
import { live } from "../page.js";
import { go } from "../route.js";
import { figures, table } from "../table.js";
import { button, card, field, heading, links, notice, tabs, tiles } from "../widgets.js";
import { jobGraph, taskTable } from "./job-graph.js";
import { jobBadges } from "./jobs.js";

/** @typedef {import("../api.js").Schemas} Schemas */

const RECENT_EPOCHS = 10;

/** @type {import("../page.js").Page} */
export function jobPage(signal, name) {
  const [route, badges, tools] = [path`/jobs/${name}`, h("span"), h("div", { class: "tools" })];
  const tab = tabs("Graph", "Tasks", "Errors", "SQL");
  /** @type {Schemas["JobGraph"] | undefined} */
  let last;
  let offered = "";

  async function load() {
    const [job, graph, why, { epochs }, errors] = await Promise.all([
      call("JobView", route),
      call("JobGraph", `${route}/graph`),
      call("Explanation", `${route}/why`),
      call("EpochList", `${route}/epochs`),
      call("JobErrors", `${route}/errors`),
    ]);
    const before = last;
    last = graph;
    return { job, graph, before, why, epochs, errors };
  }

  /**
   * @param {Awaited<ReturnType<typeof load>>} data
   * @returns {import("../dom.js").Child}
   */
  function draw({ job, graph, before, why, epochs, errors }) {
    fill(badges, jobBadges(job));
    const offer = JSON.stringify([job.state, job.can_skip, job.parallelism]);
    if (offer !== offered) fill(tools, orders(job, region.refresh));
    offered = offer;
    const findings = h(
      "ul",
      { class: "findings" },
      why.findings.map((finding) => h("li", {}, finding.text)),
    );
    return [
      job.error && notice(job.state === "failed" ? "bad" : "warn", job.error),
      tiles(
        ["Records in", count(job.records_in)],
        ["Records out", count(job.records_out)],
        ["Late", count(job.late_records)],
        ["Bad", count(job.bad_records)],
        ["Parallelism", count(job.parallelism)],
        ["Restarts", count(job.restarts)],
      ),
      tab.element,
      tab.chosen === "graph" && [
        card(["From ", links("topics", job.sources), " into ", links("topics", job.sinks)], jobGraph(graph, before)),
        h(
          "div",
          { class: "columns" },
          card("Why is there no output?", findings),
          card("Recent epochs", epochTable(epochs)),
        ),
      ],
      tab.chosen === "tasks" && card(null, taskTable(graph, before)),
      tab.chosen === "errors" && card(null, errorTable(errors)),
      tab.chosen === "sql" && card(null, h("pre", {}, job.sql)),
    ];
  }
  const region = live(signal, load, draw);
  return [heading([name, badges], tools), region.element];
}

/** @param {Schemas["Epoch"][]} epochs */
function epochTable(epochs) {
  if (!epochs.length) return h("p", { class: "muted" }, "An epoch commits whenever something has happened.");
  return table(epochs.slice(0, RECENT_EPOCHS), [
    { title: "Epoch", cell: (epoch) => count(epoch.epoch) },
    { title: "Committed", cell: (epoch) => time(epoch.at_ms).slice(11) },
    figures("Took", (epoch) => epoch.commit_ms, milliseconds),
    figures("In", (epoch) => epoch.records_in),
    figures("Out", (epoch) => epoch.records_out),
  ]);
}

/** @param {Schemas["JobErrors"]} errors */
function errorTable({ restarts }) {
  if (!restarts.length) return h("p", { class: "muted" }, "The job has not had to restart in this run.");
  return table(restarts, [
    { title: "Restarted", cell: (restart) => h("span", { class: "unbroken" }, time(restart.at_ms)) },
    { title: "Cause", cell: (restart) => restart.cause },
  ]);
}

/**
 * @param {Schemas["JobView"]} job
 * @param {() => void} refresh
 */
function orders(job, refresh) {
  const route = path`/jobs/${job.name}`;
  const order = (/** @type {string} */ verb, /** @type {import("../api.js").Query} */ query) =>
    call("JobView", `${route}/${verb}`, { method: "POST", query }).then(refresh);
  const option = (/** @type {string} */ label) => {
    const input = h("input", { type: "checkbox" });
    return { input, element: h("label", { class: "toggle" }, input, label) };
  };
  function stop() {
    const drain = option("Drain: fire the open windows, and finish the job for good");
    const text = h("p", {}, "The job commits what it has done, and keeps its state.");
    openDialog("Stop job", [text, drain.element], "Stop", () => order("stop", { drain: drain.input.checked }));
  }
  function resume() {
    const skip = option("Skip the record on which it failed");
    const content = [h("p", {}, "The job goes on from its last commit."), job.can_skip && skip.element];
    openDialog("Resume job", content, "Resume", () => order("resume", { skip_record: skip.input.checked }));
  }
  function rescale() {
    const tasks = h("input", { type: "number", required: true, min: 1, max: job.key_groups, value: job.parallelism });
    const content = field("Parallelism", tasks, `At most ${job.key_groups}, the job's key groups.`);
    openDialog("Rescale job", content, "Rescale", () => order("rescale", { parallelism: tasks.value }));
  }
  const erase = () =>
    confirmDeletion("job", job.name, "Its state is lost. What it has written stays.", async () => {
      await remove(route);
      go("#/jobs");
    });
  const isActive = job.state === "running" || job.state === "restarting";
  return [
    button("Delete", erase, "danger"),
    h("a", { class: "button", href: `api/v1${route}/savepoint`, download: `${job.name}.savepoint` }, "Savepoint"),
    job.state !== "finished" && [
      button("Rescale", rescale),
      isActive ? button("Stop", stop) : button("Resume", resume, "primary"),
    ],
  ];
}
