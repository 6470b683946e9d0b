// How calls and numbers are worded.

const CALLS = { high: "High risk", low: "Low risk", not_assessable: "Not assessable" };

export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);
export const callName = (call, kind) =>
  (kind === "risk" || call === "not_assessable") && Object.hasOwn(CALLS, call) ? CALLS[call] : capital(call);
export const score = (value) => (value == null ? "" : value.toFixed(2));
export const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
export const fileName = (path) => path.split(/[\\/]/).pop();

export function percent(share) {
  if (share < 0.005) return "<1%";
  return share > 0.995 ? ">99%" : `${Math.round(100 * share)}%`;
}

/** With enough digits to show on which side of the cut-off a score lies. */
export function apart(value, cutoff) {
  const digits = [3, 4, 5].find((n) => cutoff == null || value.toFixed(n) !== cutoff.toFixed(n)) ?? 6;
  return [value.toFixed(digits), cutoff?.toFixed(digits)];
}

/** The class that colours a call. */
export function tone(call, kind) {
  const tones = { risk: { high: "hot", low: "cool" }, check: { usable: "cool", error: "hot" } }[kind];
  if (tones) return tones[call] ?? "muted";
  return call === "not_assessable" || call === "excluded" ? "muted" : "plain";
}
