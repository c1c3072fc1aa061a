// The page and its state live in the URL's fragment, as `#/topics/orders?tab=settings`.

import { queryString } from "./api.js";

export function current() {
  const [path = "", ...query] = location.hash.slice(1).split("?");
  return { segments: path.split("/").slice(1).map(decoded), params: new URLSearchParams(query.join("?")) };
}

/** @param {string} name */
export function param(name) {
  return current().params.get(name) ?? "";
}

/**
 * The present address with some parameters changed. An empty one is removed.
 * @param {import("./api.js").Query} changes
 */
export function changed(changes) {
  return (location.hash.split("?")[0] || "#/") + queryString({ ...Object.fromEntries(current().params), ...changes });
}

/**
 * Notes state in the address without drawing the page again.
 * @param {import("./api.js").Query} changes
 */
export function remember(changes) {
  history.replaceState(null, "", changed(changes));
}

/** @param {string} address */
export function go(address) {
  if (location.hash === address) dispatchEvent(new HashChangeEvent("hashchange"));
  else location.hash = address;
}

/** @param {string} segment */
function decoded(segment) {
  try {
    return decodeURIComponent(segment);
  } catch {
    return segment;
  }
}
