// Where records go: from topic to job to topic to group.

import { call, path } from "../api.js";
import { h } from "../dom.js";
import { flow } from "../flow.js";
import { compact, rate } from "../format.js";
import { live } from "../page.js";
import { card, empty, filterBox, heading, notice, passesFilter } from "../widgets.js";

/** @typedef {import("../api.js").Schemas["Lineage"]} Lineage */

const BOX = { width: 196, height: 60, gap: 56 };
const MAX_BOXES = 300;

/** @type {import("../page.js").Page} */
export function lineagePage(signal) {
  const graph = live(signal, () => call("Lineage", "/lineage"), draw);
  return [heading("Lineage", filterBox(graph.redraw)), graph.element];
}

/** @param {Lineage} lineage */
function draw({ nodes, edges }) {
  if (!nodes.length) return empty("Nothing flows yet", "Topics appear here once a job or a group uses them.");
  const matching = nodes.flatMap((node, index) => (passesFilter(node.name) ? [index] : []));
  if (!matching.length)
    return empty("Nothing matches", "The filter keeps what it names, and all that is up or down stream.");
  const backwards = edges.map((edge) => edge.toReversed());
  const related = [...new Set([...reached(matching, edges), ...reached(matching, backwards)])].sort((a, b) => a - b);
  const shown = related.slice(0, MAX_BOXES);
  const joined = edges.map(([from = -1, to = -1]) => ({ from: shown.indexOf(from), to: shown.indexOf(to) }));
  const boxes = shown.flatMap((index) => nodes[index] ?? []).map(box);
  return [
    related.length > MAX_BOXES &&
      notice("plain", `This shows ${MAX_BOXES} of ${related.length}. Filter to see the rest.`),
    card(
      null,
      flow(
        boxes,
        joined.filter(({ from, to }) => from >= 0 && to >= 0),
        BOX,
      ),
    ),
  ];
}

/**
 * @param {number[]} starts
 * @param {number[][]} edges
 */
function reached(starts, edges) {
  const [seen, onwards] = [new Set(starts), Map.groupBy(edges, ([from]) => from)];
  for (const node of seen) for (const [, to = node] of onwards.get(node) ?? []) seen.add(to);
  return seen;
}

/** @param {Lineage["nodes"][0]} node */
function box({ kind, name, rate: perSecond, lag, broken }) {
  const figure = kind === "topic" ? rate(perSecond) : `lag ${compact(lag)}`;
  return h(
    "a",
    { class: `step ${kind} ${broken ? "broken" : ""}`, href: path`#/${`${kind}s`}/${name}`, title: name },
    h("strong", {}, name),
    h("small", {}, `${kind} · ${broken ? (kind === "job" ? "failed" : "missing") : figure}`),
  );
}
