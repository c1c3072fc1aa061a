// The list of consumer groups.

import { call } from "../api.js";
import { sparkline } from "../chart.js";
import { h } from "../dom.js";
import { rate, seconds, UNKNOWN } from "../format.js";
import { live } from "../page.js";
import { figures, mainTable } from "../table.js";
import { badge, card, empty, filterBox, heading, link, links, passesFilter } from "../widgets.js";

/** @typedef {import("../api.js").Schemas["GroupSummary"]} Group */

const JOB_PREFIX = "skidway-job-";

/** @type {import("../page.js").Page} */
export function groupsPage(signal) {
  const list = live(signal, () => call("GroupList", "/groups"), draw);
  /** @param {{groups: Group[]}} data */
  function draw({ groups }) {
    if (!groups.length) return empty("No groups yet", "A group appears when a consumer joins it or commits an offset.");
    const shown = groups.filter((group) => passesFilter(group.name));
    if (!shown.length) return empty("No group matches", "Try a shorter filter.");
    return card(
      null,
      mainTable(shown, COLUMNS, () => list.redraw()),
    );
  }
  return [heading("Groups", filterBox(list.redraw)), list.element];
}

/** @type {import("../table.js").Column<Group>[]} */
const COLUMNS = [
  { title: "Name", cell: groupLink, sort: (group) => group.name },
  { title: "State", cell: stateBadge, sort: (group) => group.state },
  figures("Members", (group) => group.members),
  { title: "Topics", cell: (group) => links("topics", group.topics) },
  figures("Lag", (group) => group.lag),
  figures("Behind by", (group) => group.lag_seconds, seconds),
  {
    title: "Trend",
    cell: (group) => h("span", { class: "unbroken" }, sparkline(group.recent_lags), trend(group)),
    sort: (group) => group.trend,
  },
  { title: "Catches up in", cell: catchUp, sort: (group) => group.catch_up_seconds, number: true },
];

/**
 * The job whose progress a group mirrors.
 * @param {string} group
 */
export function jobOf(group) {
  return group.startsWith(JOB_PREFIX) ? group.slice(JOB_PREFIX.length) : null;
}

/** @param {{name: string, stale?: boolean}} group */
export function groupLink({ name, stale }) {
  return [link("groups", name), stale && badge("stale")];
}

/** @param {Group} group */
export function stateBadge({ name, state }) {
  return badge(jobOf(name) ? "job" : state);
}

/** @param {Group} group */
export function trend({ trend }) {
  if (trend === null || trend === undefined) return UNKNOWN;
  return Math.abs(trend) < 0.05 ? "level" : `${trend > 0 ? "↑" : "↓"} ${rate(Math.abs(trend))}`;
}

/** @param {Group} group */
export function catchUp({ lag, trend, catch_up_seconds }) {
  if (lag === 0) return "caught up";
  return typeof trend === "number" && trend >= 0 ? "not at this rate" : seconds(catch_up_seconds);
}
