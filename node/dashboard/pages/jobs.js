// The list of jobs.

import { call } from "../api.js";
import { h } from "../dom.js";
import { live } from "../page.js";
import { figures, mainTable } from "../table.js";
import { badge, card, empty, filterBox, heading, link, links, passesFilter } from "../widgets.js";

/** @typedef {import("../api.js").Schemas["JobView"]} Job */

/** @type {import("../page.js").Page} */
export function jobsPage(signal) {
  const list = live(signal, () => call("JobList", "/jobs"), draw);
  /** @param {Job[]} jobs */
  function draw(jobs) {
    const hint = ["Write one in the ", h("a", { href: "#/sql" }, "SQL editor"), ", or run:"];
    if (!jobs.length) return empty("No jobs yet", hint, "skidway job submit job.sql");
    const shown = jobs.filter((job) => passesFilter(job.name));
    if (!shown.length) return empty("No job matches", "Try a shorter filter.");
    return card(
      null,
      mainTable(shown, COLUMNS, () => list.redraw()),
    );
  }
  const create = h("a", { class: "button primary", href: "#/sql" }, "New job");
  return [heading("Jobs", filterBox(list.redraw), create), list.element];
}

/** @type {import("../table.js").Column<Job>[]} */
const COLUMNS = [
  { title: "Name", cell: (job) => link("jobs", job.name), sort: (job) => job.name },
  { title: "State", cell: jobBadges, sort: (job) => job.state },
  { title: "Reads", cell: (job) => links("topics", job.sources) },
  { title: "Writes", cell: (job) => links("topics", job.sinks) },
  figures("Parallelism", (job) => job.parallelism),
  figures("In", (job) => job.records_in),
  figures("Out", (job) => job.records_out),
  figures("Late", (job) => job.late_records),
  figures("Bad", (job) => job.bad_records),
];

/** @param {Job} job */
export function jobBadges({ state, pending }) {
  return [badge(state), pending && badge(`${pending} pending`, "warn")];
}
