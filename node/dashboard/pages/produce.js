// The form that writes one record.

import { call, path, queryString } from "../api.js";
import { numberOrNull, openDialog, pairs } from "../dialog.js";
import { h } from "../dom.js";
import { go } from "../route.js";
import { field, select } from "../widgets.js";

/** @param {string} topic */
export function produce(topic) {
  const key = h("input", { placeholder: "None", autocomplete: "off", spellcheck: "false" });
  const partition = h("input", { type: "number", min: 0, placeholder: "By the key" });
  const value = h("textarea", { rows: 7, spellcheck: "false" });
  const headers = h("textarea", { rows: 2, spellcheck: "false" });
  const kind = select(
    [
      ["text", "Text"],
      ["base64", "Base64"],
      ["null", "Tombstone (no value)"],
    ],
    "text",
  );
  kind.addEventListener("change", () => (value.disabled = kind.value === "null"));
  const fields = [
    h("div", { class: "row" }, field("Key", key), field("Partition", partition), field("Kind of value", kind)),
    field("Value", value),
    field("Headers", headers, "One name=value on each line."),
  ];
  openDialog(`Produce to ${topic}`, fields, "Send", async () => {
    /** @type {import("../api.js").Schemas["NewRecord"]} */
    const body = {
      key: key.value || null,
      value: { text: value.value, base64: { base64: value.value.replace(/\s/g, "") } }[kind.value] ?? null,
      headers: pairs(headers.value).map(([key, value]) => ({ key, value })),
      partition: numberOrNull(partition),
    };
    const written = await call("Produced", path`/topics/${topic}/records`, { body });
    go(path`#/topics/${topic}` + queryString({ open: `${written.partition}:${written.offset}` }));
  });
}
