// Calls to the HTTP API, the dashboard's only source.

/** @typedef {import("./schema").components["schemas"]} Schemas */
/** @typedef {Record<string, string | number | boolean | null | undefined>} Query */
/** @typedef {{method?: string, query?: Query, body?: unknown, signal?: AbortSignal}} Options */

const TIMEOUT_MS = 20_000;

export class ApiError extends Error {
  /**
   * @param {string} message
   * @param {number} status 0 if there was no answer.
   */
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

/**
 * A template tag that keeps each name one segment of a path.
 * @param {TemplateStringsArray} parts
 * @param {(string | number)[]} names
 */
export function path(parts, ...names) {
  return String.raw(parts, ...names.map(encodeURIComponent));
}

/** @param {Query} query */
export function queryString(query) {
  const given = Object.entries(query).filter(([, value]) => value !== null && value !== undefined && value !== "");
  return given.length ? `?${new URLSearchParams(given.map(([name, value]) => [name, String(value)]))}` : "";
}

/** @param {unknown} error */
export function causeOf(error) {
  return error instanceof Error ? error.message : String(error);
}

/**
 * @param {string} route
 * @param {Options} options
 */
async function send(route, { method, query = {}, body, signal }) {
  const json =
    body === undefined ? {} : { body: JSON.stringify(body), headers: { "Content-Type": "application/json" } };
  const init = { method: method ?? (body === undefined ? "GET" : "POST"), signal: signal ?? null, ...json };
  const response = await fetch(`api/v1${route}${queryString(query)}`, init).catch(() => {
    throw new ApiError("This node does not answer.", 0);
  });
  if (response.ok) return response;
  const problem = await response.json().catch(() => ({ error: `The answer was ${response.status}.` }));
  throw new ApiError(problem.error, response.status);
}

/**
 * @template {keyof Schemas} Name
 * @param {Name} _answer The name of the answer's schema, for the type checker.
 * @param {string} route
 * @param {Options} [options]
 * @returns {Promise<Schemas[Name]>}
 */
export async function call(_answer, route, options = {}) {
  return (await send(route, { signal: AbortSignal.timeout(TIMEOUT_MS), ...options })).json();
}

/** @param {string} route */
export async function remove(route) {
  await send(route, { method: "DELETE" });
}

/**
 * An answer of JSON lines, in the bunches in which they come. It ends quietly when `signal` aborts.
 * @template {keyof Schemas} Name
 * @param {Name} _line
 * @param {string} route
 * @param {Options & {signal: AbortSignal}} options
 * @returns {AsyncGenerator<Schemas[Name][]>}
 */
export async function* lines(_line, route, options) {
  try {
    const reader = (await send(route, options)).body?.pipeThrough(new TextDecoderStream()).getReader();
    let rest = "";
    for (let read = await reader?.read(); read && !read.done; read = await reader?.read()) {
      const whole = (rest + read.value).split("\n");
      rest = whole.pop() ?? "";
      yield whole.filter(Boolean).map((line) => JSON.parse(line));
    }
  } catch (error) {
    if (!options.signal.aborted) throw error;
  }
}
