// The small parts that pages share.

import { path } from "./api.js";
import { h } from "./dom.js";
import { changed, param, remember } from "./route.js";

/** @typedef {import("./dom.js").Child} Child */
/** @typedef {"good" | "warn" | "bad" | "plain"} Tone */

/** @type {Record<string, Tone>} */
const TONES = {
  healthy: "good",
  running: "good",
  stable: "good",
  live: "good",
  degraded: "warn",
  restarting: "warn",
  stale: "warn",
  preparingrebalance: "warn",
  completingrebalance: "warn",
  reconciling: "warn",
  critical: "bad",
  failed: "bad",
  down: "bad",
};

/**
 * @param {string} text
 * @param {Tone} [tone] By default, what the word usually means.
 */
export function badge(text, tone = TONES[text.toLowerCase()] ?? "plain") {
  return h("span", { class: `badge ${tone}` }, text);
}

/**
 * @param {Tone} tone
 * @param {Child[]} children
 */
export function notice(tone, ...children) {
  return h("div", { class: `notice ${tone}`, role: tone === "bad" ? "alert" : "status" }, children);
}

/**
 * @param {string} title
 * @param {Child} hint
 * @param {string} [command] One that would fill the page.
 */
export function empty(title, hint, command) {
  return h("div", { class: "empty" }, h("strong", {}, title), h("p", {}, hint), command && h("code", {}, command));
}

/**
 * @param {Child} title
 * @param {Child[]} tools
 */
export function heading(title, ...tools) {
  return h("header", {}, h("h1", {}, title), h("div", { class: "tools" }, tools));
}

/**
 * @param {Child} title
 * @param {Child[]} children
 */
export function card(title, ...children) {
  return h("section", { class: "card" }, title && h("h2", {}, title), children);
}

/** @param {[label: string, value: Child][]} figures */
export function tiles(...figures) {
  const tile = (/** @type {[string, Child]} */ [label, value]) => h("div", {}, h("dt", {}, label), h("dd", {}, value));
  return h("dl", { class: "tiles" }, figures.map(tile));
}

/**
 * @param {"topics" | "groups" | "jobs"} kind
 * @param {string} name
 */
export function link(kind, name) {
  return h("a", { href: path`#/${kind}/${name}` }, name);
}

/**
 * @param {"topics" | "groups" | "jobs"} kind
 * @param {string[]} names
 */
export function links(kind, names) {
  return names.map((name, index) => [index > 0 && ", ", link(kind, name)]);
}

/**
 * @param {string} label
 * @param {() => void} onclick
 * @param {"primary" | "danger" | "quiet" | ""} [kind]
 */
export function button(label, onclick, kind = "") {
  return h("button", { type: "button", class: kind, onclick }, label);
}

/**
 * @param {string} label
 * @param {HTMLElement} control
 * @param {string} [hint]
 */
export function field(label, control, hint) {
  control.setAttribute("aria-label", label);
  return h("label", { class: "field" }, h("span", {}, label), control, hint && h("small", {}, hint));
}

/**
 * @param {[value: string, label: string][]} options
 * @param {string} chosen
 */
export function select(options, chosen) {
  const option = (/** @type {[string, string]} */ [value, label]) =>
    h("option", { value, selected: value === chosen }, label);
  return h("select", {}, options.map(option));
}

/**
 * A bar that is filled to `share`, from 0 to 1.
 * @param {number} share
 * @param {Tone} [tone]
 */
export function meter(share, tone = "plain") {
  return h("span", { class: `meter ${tone}`, "--share": Math.max(0, Math.min(1, share)) });
}

/**
 * Links that set the parameter `tab`. The first is the default.
 * @param {string[]} labels
 */
export function tabs(...labels) {
  const names = labels.map((label) => label.toLowerCase());
  const chosen = names.find((name) => name === param("tab")) ?? names[0];
  const tab = (/** @type {string} */ name, /** @type {number} */ index) =>
    h("a", { href: changed({ tab: index ? name : "" }), "aria-current": name === chosen && "page" }, labels[index]);
  return { chosen, element: h("nav", { class: "tabs" }, names.map(tab)) };
}

/**
 * A box whose text is kept in the parameter `filter`.
 * @param {() => void} redraw
 */
export function filterBox(redraw) {
  const input = h("input", { type: "search", placeholder: "Filter", "aria-label": "Filter", value: param("filter") });
  input.addEventListener("input", () => {
    remember({ filter: input.value, page: "" });
    redraw();
  });
  return input;
}

/** @param {string} name */
export function passesFilter(name) {
  return name.toLowerCase().includes(param("filter").toLowerCase());
}

/**
 * A checkbox that is kept in a parameter.
 * @param {string} label
 * @param {string} name
 * @param {() => void} redraw
 */
export function toggle(label, name, redraw) {
  const input = h("input", { type: "checkbox", checked: Boolean(param(name)) });
  input.addEventListener("change", () => {
    remember({ [name]: input.checked ? "1" : "", page: "" });
    redraw();
  });
  return h("label", { class: "toggle" }, input, label);
}
