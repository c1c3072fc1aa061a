// Numbers and times as people read them. What is unknown is a dash.

/** @typedef {number | null | undefined} Figure */

export const UNKNOWN = "–";
const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const significant = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });

/** @param {(value: number) => string} write */
const orUnknown = (write) => (/** @type {Figure} */ value) =>
  value === null || value === undefined ? UNKNOWN : write(value);

export const count = orUnknown((value) => whole.format(value));
export const compact = orUnknown((value) => short.format(Math.round(value * 10) / 10));
export const rate = orUnknown((value) => `${compact(value)}/s`);
export const percent = orUnknown((share) => `${Math.round(share * 100) || 0}%`);

export const bytes = orUnknown((value) => {
  const power = Math.min(5, Math.floor(Math.log(Math.max(value, 1)) / Math.log(1024)));
  const scaled = value / 1024 ** power;
  return `${(power && scaled < 100 ? significant : whole).format(scaled)} ${["B", "KiB", "MiB", "GiB", "TiB", "PiB"][power]}`;
});
export const byteRate = orUnknown((value) => `${bytes(value)}/s`);

export const milliseconds = orUnknown((value) => {
  /** @type {[number, string][]} */
  const units = [
    [86_400_000, "d"],
    [3_600_000, "h"],
    [60_000, "min"],
    [1000, "s"],
  ];
  const [length, unit] = units.find(([length]) => Math.abs(value) >= length) ?? [1, "ms"];
  return `${significant.format(value / length)} ${unit}`;
});
export const seconds = orUnknown((value) => (value === 0 ? "0 s" : milliseconds(value * 1000)));

/** In the browser's time zone. A time that no date can hold is shown as its number. */
export const time = orUnknown((ms) => {
  const local = new Date(ms - new Date(ms).getTimezoneOffset() * 60_000);
  return Number.isNaN(local.getTime()) ? String(ms) : local.toISOString().replace("T", " ").slice(0, -1);
});
export const clock = orUnknown((ms) => time(ms).slice(11, 19));

/**
 * @param {number} number
 * @param {string} noun
 */
export function some(number, noun) {
  return `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
}

/** @param {Record<string, number[]>} byTopic */
export function partitions(byTopic) {
  return Object.entries(byTopic)
    .map(([topic, indexes]) => `${topic} ${indexes.join(", ")}`)
    .join("; ");
}
