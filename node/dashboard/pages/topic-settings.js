// A topic's settings, with its own ones first.

import { call } from "../api.js";
import { openDialog } from "../dialog.js";
import { h } from "../dom.js";
import { bytes, milliseconds } from "../format.js";
import { table } from "../table.js";
import { badge, button, card, field } from "../widgets.js";

/** @typedef {import("../api.js").Schemas["SettingView"]} Setting */

/**
 * @param {import("../api.js").Schemas["TopicView"]} view
 * @param {string} route
 * @param {() => void} refresh
 */
export function settingsTab({ settings }, route, refresh) {
  const save = async (/** @type {string} */ name, /** @type {string | null} */ value) => {
    await call("TopicView", route, { method: "PATCH", body: { settings: { [name]: value } } });
    refresh();
  };
  const edit = (/** @type {Setting} */ { name, value, help }) => {
    const input = h("input", { value, autocomplete: "off", spellcheck: "false" });
    openDialog(name, field("Value", input, help), "Save", () => save(name, input.value.trim()));
  };
  const reset = (/** @type {Setting} */ { name }) =>
    openDialog(name, h("p", {}, "The topic will follow the cluster's default again."), "Reset", () => save(name, null));
  const ordered = settings
    .filter((each) => each.overridden || !each.inert)
    .toSorted((a, b) => Number(b.overridden) - Number(a.overridden) || a.name.localeCompare(b.name));
  return card(
    null,
    table(ordered, [
      {
        title: "Setting",
        cell: (each) =>
          h("span", { class: "unbroken" }, h("code", {}, each.name), each.overridden && badge("override", "good")),
      },
      { title: "Value", cell: (each) => h("span", { class: "unbroken" }, each.value, h("small", {}, inWords(each))) },
      {
        title: "Meaning",
        cell: (each) => h("span", { class: "muted" }, each.inert && "No effect. ", withCode(each.help)),
      },
      {
        title: "",
        cell: (each) => [
          each.overridden && button("Reset", () => reset(each), "quiet"),
          button("Edit", () => edit(each), "quiet"),
        ],
        number: true,
      },
    ]),
  );
}

/** @param {string} text Backticks mark code. */
function withCode(text) {
  return text.split("`").map((part, at) => (at % 2 ? h("code", {}, part) : part));
}

/** @param {Setting} setting */
function inWords({ name, value }) {
  const number = Number(value);
  if (!(number >= 1000 && Number.isSafeInteger(number))) return "";
  if (name.endsWith(".ms")) return ` ${milliseconds(number)}`;
  return name.endsWith(".bytes") ? ` ${bytes(number)}` : "";
}
