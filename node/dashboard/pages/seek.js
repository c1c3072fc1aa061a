// Resetting a group's offsets. Nothing can be committed that has not been previewed.

import { call, causeOf, path } from "../api.js";
import { openDialog } from "../dialog.js";
import { fill, h } from "../dom.js";
import { UNKNOWN } from "../format.js";
import { figures, table } from "../table.js";
import { field, notice, select } from "../widgets.js";
import { positionFields } from "./records.js";

/**
 * @param {string} group
 * @param {string[]} topics
 * @param {() => void} refresh
 */
export function seek(group, topics, refresh) {
  const topic = select([["", "All"], ...topics.map((name) => /** @type {[string, string]} */ ([name, name]))], "");
  const [to, preview] = [positionFields("To", "start"), h("div", { class: "preview" })];
  const choices = h("div", { class: "row" }, field("Topic", topic), to.elements);
  const send = (/** @type {boolean} */ dry_run) =>
    call("Sought", path`/groups/${group}/seek`, { body: { to: to.value(), topic: topic.value || null, dry_run } });
  const confirm = openDialog("Reset offsets", [choices, preview], "Reset", () => send(false).then(refresh));
  let turn = 0;

  async function look() {
    const own = ++turn;
    confirm.disabled = true;
    if (choices.querySelector(":invalid"))
      return fill(preview, h("p", { class: "muted" }, "Fill this in to see a preview."));
    const answer = await send(true).catch(causeOf);
    if (own !== turn) return;
    if (typeof answer === "string") return fill(preview, notice("bad", answer));
    confirm.disabled = false;
    fill(
      preview,
      table(answer.offsets, [
        { title: "Partition", cell: (row) => `${row.topic}-${row.partition}` },
        { title: "Now", cell: (row) => row.previous_offset ?? UNKNOWN, number: true },
        { title: "After the reset", cell: (row) => row.offset, number: true },
        figures("Lag then", (row) => row.lag),
      ]),
    );
  }
  for (const event of ["input", "change"]) choices.addEventListener(event, look);
  look();
}
