// A job's stages, coloured by how busy and how backpressured their worst task has lately been.

import { h } from "../dom.js";
import { flow } from "../flow.js";
import { bytes, count, percent, rate, some, time } from "../format.js";
import { figures, table } from "../table.js";

/** @typedef {import("../api.js").Schemas["JobGraph"]} Graph */
/** @typedef {Graph["stages"][0]} Stage */

const BOX = { width: 264, height: 196, gap: 84 };

/**
 * What a stage's tasks did since `before`, or since they started if that was later.
 * @param {Stage} stage
 * @param {Graph | undefined} before
 */
function lately(stage, before) {
  const earlier = before?.stages.find(({ id }) => id === stage.id)?.tasks;
  return stage.tasks.map((task) => {
    const then = earlier?.find(({ index, running_ms }) => index === task.index && running_ms < task.running_ms);
    const perMs = (/** @type {"busy_ms" | "backpressured_ms" | "rows_in" | "rows_out"} */ key) =>
      Math.max(0, task[key] - (then?.[key] ?? 0)) / Math.max(1, task.running_ms - (then?.running_ms ?? 0));
    const [busy, held] = [Math.min(1, perMs("busy_ms")), Math.min(1, perMs("backpressured_ms"))];
    return { ...task, stage, busy, held, rateIn: perMs("rows_in") * 1000, rateOut: perMs("rows_out") * 1000 };
  });
}

/** @param {ReturnType<typeof lately>} tasks */
function box(tasks) {
  const all = (/** @type {(task: (typeof tasks)[0]) => number | null | undefined} */ value) =>
    tasks.flatMap((task) => value(task) ?? []);
  const sum = (/** @type {Parameters<typeof all>[0]} */ value) => all(value).reduce((a, b) => a + b, 0);
  const [busy, held] = [Math.max(...all((task) => task.busy)), Math.max(...all((task) => task.held))];
  const watermarks = all((task) => task.watermark);
  const name = tasks[0]?.stage.operators.join(" → ");
  const facts = [
    ["Busy, backpressured", `${percent(busy)}, ${percent(held)}`],
    ["Rows in, out", `${rate(sum((task) => task.rateIn))}, ${rate(sum((task) => task.rateOut))}`],
    ["Watermark", time(watermarks.length ? Math.min(...watermarks) : null).slice(0, 19)],
    ["State", bytes(sum((task) => task.state_bytes))],
    ["Late, bad", `${count(sum((task) => task.late_records))}, ${count(sum((task) => task.bad_records))}`],
  ];
  return h(
    "div",
    { class: "stage", "--busy": percent(busy), "--held": percent(held) },
    h("strong", { title: name }, name),
    h("small", {}, some(tasks.length, "task")),
    h(
      "dl",
      {},
      facts.map(([label, value]) => [h("dt", {}, label), h("dd", {}, value)]),
    ),
  );
}

/**
 * @param {Graph} graph
 * @param {Graph | undefined} before
 */
export function jobGraph({ stages, silent_tasks }, before) {
  if (!stages.length) return h("p", { class: "muted" }, "The graph is shown while the job's tasks run.");
  const edges = stages.flatMap(({ inputs }, to) =>
    inputs.map(({ stage, partitioning }) => ({
      from: stages.findIndex(({ id }) => id === stage),
      to,
      label: partitioning,
    })),
  );
  const key = ["idle", "busy", "backpressured"].map((name) => h("span", { class: name }, name));
  return [
    flow(
      stages.map((stage) => box(lately(stage, before))),
      edges.filter(({ from }) => from >= 0),
      BOX,
    ),
    h("div", { class: "legend" }, key, silent_tasks > 0 && h("b", {}, `${some(silent_tasks, "task")} did not answer.`)),
  ];
}

/**
 * @param {Graph} graph
 * @param {Graph | undefined} before
 */
export function taskTable({ stages }, before) {
  if (!stages.length) return h("p", { class: "muted" }, "No task is running.");
  return table(
    stages.flatMap((stage) => lately(stage, before)),
    [
      { title: "Task", cell: (task) => `${task.stage.operators[0]} #${task.index}` },
      figures("Node", (task) => task.node),
      figures("Busy", (task) => task.busy, percent),
      figures("Backpressured", (task) => task.held, percent),
      figures("In", (task) => task.rateIn, rate),
      figures("Out", (task) => task.rateOut, rate),
      figures("State", (task) => task.state_bytes, bytes),
      figures("Watermark", (task) => task.watermark, time),
    ],
  );
}
