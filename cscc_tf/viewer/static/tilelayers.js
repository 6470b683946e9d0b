// Tiles and outlines over the slide. Tiles are painted on the same squares as its pixels, so they align.

import { at, GRID, levelOf, SIDE } from "./slidemap.js";

const SMALLEST_CROSS = 12;

/** A layer that calls `paint(context, box, set, index)` for each tile of each set that a square touches. */
function painted(sets, paint, options) {
  const layer = L.gridLayer({ ...GRID, ...options });
  layer.createTile = (coords) => {
    const canvas = Object.assign(document.createElement("canvas"), { width: SIDE, height: SIDE });
    const context = canvas.getContext("2d");
    const scale = 2 ** -levelOf(coords);
    const edge = (position, square) => Math.round(position * scale) - square * SIDE;
    for (const set of sets) {
      for (let index = 0; index < set.x.length; index++) {
        const [left, right] = [edge(set.x[index], coords.x), edge(set.x[index] + set.size, coords.x)];
        if (left >= SIDE || right < 0) continue;
        const [top, bottom] = [edge(set.y[index], coords.y), edge(set.y[index] + set.size, coords.y)];
        if (top >= SIDE || bottom < 0) continue;
        paint(context, [left, top, Math.max(1, right - left), Math.max(1, bottom - top)], set, index);
      }
    }
    return canvas;
  };
  return layer;
}

export const colourOf = (overlay, index) =>
  overlay.codes
    ? overlay.classes[overlay.codes[index]].colour
    : overlay.ramp[Math.round(255 * Math.min(1, Math.max(0, overlay.values[index])))];

/** The tile with the index `spared` is left clear, so that its tissue shows as it was scanned. */
export function overlayLayer(overlay, opacity, spared) {
  const paint = (context, box, set, index) => {
    context.fillStyle = colourOf(set, index);
    if (index !== spared) context.fillRect(...box);
  };
  return painted([overlay], paint, { opacity, zIndex: 2, className: "overlay" });
}

export function marksLayer(marks) {
  const paint = (context, [left, top, width, height], { colour, style }) => {
    const crossed = style === "cross" && width >= SMALLEST_CROSS;
    Object.assign(context, { fillStyle: colour, strokeStyle: colour, lineWidth: 2 });
    context.globalAlpha = style === "cross" ? 0.8 : 0.3;
    if (!crossed) return context.fillRect(left, top, width, height);
    context.strokeRect(left + 1, top + 1, width - 2, height - 2);
    context.stroke(new Path2D(`M${left},${top}l${width},${height}m0,${-height}l${-width},${height}`));
  };
  return painted(marks, paint, { zIndex: 3, className: "marks" });
}

/** The first line is the thinnest and lies on top, so that it shows where two run together. */
export function linesLayer(lines) {
  const drawn = lines.map(({ rings, colour }, order) => {
    const weight = order || lines.length === 1 ? 3 : 1.2;
    const style = { color: colour, weight, fill: false, interactive: false, smoothFactor: 0.3 };
    return L.polygon(
      rings.map((ring) => ring.map(([x, y]) => at(x, y))),
      style,
    );
  });
  return L.layerGroup([...drawn.slice(1), ...drawn.slice(0, 1)]);
}

/** The index of the set's tile that holds a position, or -1. */
export const tileAt = ({ x, y, size }, across, down) =>
  x.findIndex(
    (left, index) => across >= left && across < left + size && down >= y[index] && down < y[index] + size,
  );

/** Left, top, right and bottom of a set's tiles. */
export function boundsOf({ x, y, size }) {
  const [least, most] = [Math.min, Math.max].map((end) =>
    [x, y].map((all) => all.reduce((a, b) => end(a, b))),
  );
  return [...least, ...most.map((corner) => corner + size)];
}
