// The part of the address after "#", which holds the whole view.

export const readAddress = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

/** A new case is a step in the browser's history. A move within one is not. */
export function writeAddress(fields) {
  const given = Object.entries(fields).filter(([, value]) => value !== "" && value != null);
  const isStep = readAddress().case && fields.case !== readAddress().case;
  history[isStep ? "pushState" : "replaceState"](null, "", `#${new URLSearchParams(given)}`);
}
