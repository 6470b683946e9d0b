// What the colours mean: the legend, and the values of the tile under the pointer.

import { h } from "./dom.js";
import { colourOf, tileAt } from "./tilelayers.js";
import { capital, percent } from "./words.js";

const swatch = (colour, style = "fill") => h(`span.swatch.${style}`, { style: { color: colour } });
const entry = (colour, style, text, number) =>
  h(".entry", {}, swatch(colour, style), capital(text), h("span.number", {}, number?.toLocaleString("en")));

function colourBar({ ramp, cutoff }) {
  const background = `linear-gradient(to right, ${ramp.filter((_, index) => index % 15 === 0)})`;
  const tick = cutoff != null && h(".tick", { style: { left: `${100 * cutoff}%` } });
  const between = cutoff != null && h("span", {}, `cut-off ${cutoff.toFixed(2)}`);
  return [
    h(".ramp", { style: { background } }, tick),
    h(".ends", {}, h("span", {}, "0"), between, h("span", {}, "1")),
  ];
}

export function legend(overlay, marks, lines) {
  const classes = overlay?.classes?.map(({ label, colour }, code) =>
    entry(colour, "fill", label, overlay.codes.filter((own) => own === code).length),
  );
  return [
    overlay && [h("strong", {}, overlay.title), classes ?? colourBar(overlay)],
    marks.map(({ colour, style, label, x }) => entry(colour, style, label, x.length)),
    lines.map(({ colour, label }) => entry(colour, "line", label)),
  ];
}

export function valueOf(overlay, index) {
  const value = overlay.values?.[index];
  if (!overlay.codes) return value.toFixed(3);
  const { label } = overlay.classes[overlay.codes[index]];
  return value == null ? label : `${label} (${percent(value)})`;
}

/** Lines about the tile at a level-0 position. There are none where no tile lies. */
export function tileValues(overlays, marks, x, y) {
  const found = (sets) => sets.map((set) => [set, tileAt(set, x, y)]).filter(([, index]) => index >= 0);
  const [scored, left] = [found(overlays), found(marks)];
  if (!scored.length && !left.length) return [];
  const [set, index] = scored[0] ?? left[0];
  return [
    ...scored.map(([own, at]) =>
      h(".entry", {}, swatch(colourOf(own, at)), own.title, h("b.number", {}, valueOf(own, at))),
    ),
    ...left.map(([own]) => entry(own.colour, own.style, `Not scored: ${own.label}`)),
    h(".soft", {}, `Tile at x ${set.x[index]}, y ${set.y[index]}`),
  ];
}

/** For tiles whose positions are unknown: each value as a bar, highest first. */
export function rankedTiles({ title, values, ...overlay }) {
  const order = values.map((_, index) => index).sort((a, b) => values[b] - values[a]);
  const step = Math.ceil(order.length / 150);
  const bars = order
    .filter((_, rank) => rank % step === 0)
    .map((index) => {
      const own = { ...overlay, values };
      const style = { height: `${2 + 98 * values[index]}%`, background: colourOf(own, index) };
      return h("span", { style, title: `Tile ${index + 1}: ${valueOf(own, index)}` });
    });
  return [
    h("p.soft", {}, `${title} of the ${values.length.toLocaleString("en")} tiles, highest first`),
    h(".ranked", {}, bars),
  ];
}
