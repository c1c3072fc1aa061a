// The SQL editor: check a script, watch the rows that it gives, and deploy it.

import { call, causeOf, lines, path } from "../api.js";
import { numberOrNull, openDialog } from "../dialog.js";
import { fill, h } from "../dom.js";
import { count, some } from "../format.js";
import { go, param, remember } from "../route.js";
import { table } from "../table.js";
import { button, card, field, heading, notice } from "../widgets.js";

const SHOWN_ROWS = 100;
const DRAW_INTERVAL_MS = 250;
/** Browsers limit how often and how much the address may change. */
const [REMEMBER_AFTER_MS, MAX_REMEMBERED] = [400, 30_000];
const EXAMPLE = `CREATE TABLE clicks (
  page INT,
  ts AS LOCALTIMESTAMP,
  WATERMARK FOR ts AS ts
) WITH ('connector' = 'datagen', 'rows-per-second' = '50', 'fields.page.min' = '1', 'fields.page.max' = '3');

CREATE TABLE page_views (window_end TIMESTAMP(3), page INT, views BIGINT)
WITH ('connector' = 'kafka', 'topic' = 'page-views', 'format' = 'json');

INSERT INTO page_views
SELECT window_end, page, COUNT(*)
FROM TABLE(TUMBLE(TABLE clicks, DESCRIPTOR(ts), INTERVAL '2' SECOND))
GROUP BY window_start, window_end, page;
`;

/** @type {import("../page.js").Page} */
export function editorPage(leaving) {
  const text = h("textarea", { "aria-label": "SQL", spellcheck: "false", wrap: "off" }, param("sql") || EXAMPLE);
  const [gutter, output] = [h("pre", { "aria-hidden": "true" }), h("div", { class: "stack" })];
  let [stopping, timer] = [new AbortController(), 0];
  const number = () =>
    fill(
      gutter,
      text.value.split("\n").map((_, line) => `${line + 1}\n`),
    );
  text.addEventListener("scroll", () => (gutter.scrollTop = text.scrollTop));
  text.addEventListener("input", () => {
    number();
    clearTimeout(timer);
    timer = setTimeout(
      () => remember({ sql: text.value.length > MAX_REMEMBERED ? "" : text.value }),
      REMEMBER_AFTER_MS,
    );
  });
  leaving.addEventListener("abort", () => clearTimeout(timer));
  text.addEventListener(
    "keydown",
    (event) => event.key === "Enter" && (event.ctrlKey || event.metaKey) && attempt(preview),
  );
  number();

  /** @param {(signal: AbortSignal) => Promise<void>} action Takes the place of the one before. */
  async function attempt(action) {
    stopping.abort();
    stopping = new AbortController();
    const signal = AbortSignal.any([leaving, stopping.signal]);
    fill(output, h("p", { class: "muted" }, "Working…"));
    await action(signal).catch((error) => {
      if (signal.aborted) return;
      fill(output, notice("bad", h("pre", {}, causeOf(error))));
      pointAt(text, causeOf(error));
    });
  }

  /** @param {AbortSignal} signal */
  async function validate(signal) {
    const { plan, notices } = await call("Validated", "/validations", { body: { sql: text.value }, signal });
    fill(
      output,
      notice("good", "The job is valid."),
      notices.map((each) => notice("plain", each)),
      card("Plan", h("pre", {}, plan)),
    );
  }

  /** @param {AbortSignal} signal */
  async function preview(signal) {
    const [status, rows] = [h("span", { role: "status" }), h("div")];
    const stop = button("Stop", () => stopping.abort());
    /** @type {import("../table.js").Column<{kind: string, row: unknown[]}>[]} */
    let columns = [];
    /** @type {{kind: string, row: unknown[]}[]} */
    let latest = [];
    let [total, drawnMs, ending] = [0, 0, "Stopped"];
    const draw = (/** @type {string} */ state) => {
      fill(
        status,
        `${state}: ${some(total, "row")}${total > SHOWN_ROWS ? `, the latest ${count(SHOWN_ROWS)} shown` : ""}`,
      );
      fill(rows, table(latest.toReversed(), columns));
      drawnMs = Date.now();
    };
    for await (const bunch of lines("QueryLine", "/queries", {
      body: { sql: text.value, as_text: true, preview: true },
      signal,
    })) {
      for (const line of bunch) {
        if ("error" in line) throw new Error(line.error);
        if ("finished" in line) ending = "Finished";
        if ("row" in line) [latest, total] = [[...latest.slice(1 - SHOWN_ROWS), line], total + 1];
        if (!("columns" in line)) continue;
        columns = line.columns.map(({ name }, at) => ({ title: name, cell: ({ row }) => String(row[at] ?? "NULL") }));
        if (line.updating) columns.unshift({ title: "Change", cell: ({ kind }) => kind });
        const notices = line.notices.map((each) => notice("plain", each));
        fill(output, notices, card(null, h("div", { class: "progress" }, status, stop), rows));
      }
      if (Date.now() - drawnMs > DRAW_INTERVAL_MS) draw("Live");
    }
    draw(ending);
    stop.remove();
  }

  const tools = [button("Validate", () => attempt(validate)), button("Preview", () => attempt(preview))];
  const hint =
    "Preview shows the rows of the script's SELECT or INSERT as they come, and writes nothing. Ctrl+Enter starts it.";
  fill(output, h("p", { class: "muted" }, hint));
  return [
    heading(
      "SQL",
      tools,
      button("Deploy", () => deploy(text.value), "primary"),
    ),
    h("div", { class: "editor" }, gutter, text),
    output,
  ];
}

/**
 * Puts the caret where an error says that it is.
 * @param {HTMLTextAreaElement} text
 * @param {string} cause
 */
function pointAt(text, cause) {
  const [, line, column] = cause.match(/line (\d+), column (\d+)/) ?? [];
  if (!line) return;
  const before = text.value.split("\n").slice(0, Number(line) - 1);
  const at = before.reduce((length, each) => length + each.length + 1, Number(column) - 1);
  text.focus();
  text.setSelectionRange(at, at + (text.value.slice(at).match(/^\w+/)?.[0].length ?? 1));
}

/** @param {string} sql */
function deploy(sql) {
  const name = h("input", { placeholder: "The script's pipeline.name", autocomplete: "off" });
  const parallelism = h("input", { type: "number", min: 1, placeholder: "The script's, or 1" });
  const fields = h("div", { class: "row" }, field("Name", name), field("Parallelism", parallelism));
  openDialog("Deploy job", fields, "Deploy", async () => {
    const body = { sql, name: name.value.trim() || null, parallelism: numberOrNull(parallelism) };
    go(path`#/jobs/${(await call("Submitted", "/jobs", { body })).job.name}`);
  });
}
