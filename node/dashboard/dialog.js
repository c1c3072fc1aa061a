// Forms in a modal dialog. One stays open, with what was typed, until its action succeeds.

import { causeOf } from "./api.js";
import { fill, h } from "./dom.js";
import { button, field, notice } from "./widgets.js";

/**
 * @param {string} title
 * @param {import("./dom.js").Child} content
 * @param {string} action The label of the button.
 * @param {() => Promise<unknown>} submit
 */
export function openDialog(title, content, action, submit) {
  const [problem, confirm] = [h("div"), h("button", { class: "primary" }, action)];
  const cancel = button("Cancel", () => dialog.close());
  const form = h("form", {}, h("h2", {}, title), content, problem, h("div", { class: "tools" }, cancel, confirm));
  const dialog = h("dialog", { "aria-label": title, onclose: () => dialog.remove() }, form);
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    confirm.disabled = true;
    try {
      await submit();
      dialog.close();
    } catch (error) {
      fill(problem, notice("bad", causeOf(error)));
      confirm.disabled = false;
    }
  });
  document.body.append(dialog);
  dialog.showModal();
  return confirm;
}

/**
 * Deletes something once its name has been typed.
 * @param {string} kind
 * @param {string} name
 * @param {string} consequence
 * @param {() => Promise<unknown>} submit
 */
export function confirmDeletion(kind, name, consequence, submit) {
  const typed = h("input", { autocomplete: "off", spellcheck: "false" });
  const warning = h("p", {}, `This deletes the ${kind} `, h("code", {}, name), `. ${consequence}`);
  const confirm = openDialog(`Delete ${kind}`, [warning, field("Type its name", typed)], "Delete", submit);
  confirm.className = "danger solid";
  const check = () => (confirm.disabled = typed.value !== name);
  typed.addEventListener("input", check);
  check();
}

/**
 * Reads lines of `name=value`.
 * @param {string} text
 * @returns {[string, string][]}
 */
export function pairs(text) {
  const lines = text.split(/\r?\n/).filter((line) => line.trim());
  return lines.map((line) => {
    const at = line.indexOf("=");
    if (at < 0) throw new Error(`Write name=value on each line; "${line}" has no "=".`);
    return [line.slice(0, at).trim(), line.slice(at + 1).trim()];
  });
}

/** @param {HTMLInputElement | HTMLSelectElement} input */
export function numberOrNull(input) {
  return input.value === "" ? null : Number(input.value);
}
