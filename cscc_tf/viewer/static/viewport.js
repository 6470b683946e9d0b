// One slide with all that is drawn over it, and the controls for that. It sends "change" after each change.

import { get } from "./api.js";
import { button, fill, h } from "./dom.js";
import { legend, rankedTiles, tileValues } from "./legend.js";
import { overview } from "./overview.js";
import { scale } from "./scale.js";
import { SlideMap } from "./slidemap.js";
import { boundsOf, linesLayer, marksLayer, overlayLayer } from "./tilelayers.js";

const ORDER = ["model", "tissue", "outline", "correction"];
export const LOOK = { overlay: "", opacity: 0.45, marks: true, lines: true };

export class Viewport extends EventTarget {
  /** `explain(error)` gives what to show in place of a slide that cannot be opened. */
  constructor(root, explain) {
    super();
    Object.assign(this, { root, explain, look: { ...LOOK }, parts: {}, layers: [], bare: false });
    const [canvas, field] = [h(".canvas"), h(".field")];
    for (const name of ["toolbar", "legend", "tooltip", "message", "status"]) this[name] = h(`.${name}`);
    fill(root, this.toolbar, fill(field, canvas));
    this.slideMap = new SlideMap(canvas);
    [this.overview, this.scale] = [overview(this.slideMap), scale(this.slideMap)];
    field.append(
      this.overview.element,
      ...this.scale.elements,
      this.legend,
      this.status,
      this.tooltip,
      this.message,
    );
    this.slideMap.map
      .on("mousemove", (event) => this.hover(event))
      .on("mouseout movestart", () => fill(this.tooltip));
    this.slideMap.map.on("moveend", () => this.dispatchEvent(new Event("move")));
  }

  /** Shows a slide at `view`, or whole, and then the `parts` that are drawn over it. */
  async open(key, parts, view) {
    const signal = this.close();
    this.key = key;
    let failure;
    const geometry = await get(`slides/${key}`, signal).catch((error) => void (failure = error));
    if (signal.aborted) return;
    if (geometry) {
      this.geometry = geometry;
      const pixels = this.slideMap.show(key, geometry, view);
      this.overview.show(key, geometry);
      this.scale.show(geometry);
      // The picture comes first: what is drawn over it would compete with it for the server.
      await new Promise((done) => {
        pixels.once("load remove", done);
        if (!pixels.isLoading()) done();
      });
      if (signal.aborted) return;
      this.root.dataset.state = "picture";
      this.dispatchEvent(new Event("picture"));
    }
    await Promise.all(parts.filter((part) => geometry || part === "model").map((part) => this.load(part)));
    if (signal.aborted) return;
    if (!geometry) this.showWithoutSlide(failure, view);
    this.root.dataset.state = "ready";
  }

  close() {
    this.opening?.abort();
    Object.assign(this, {
      opening: new AbortController(),
      parts: {},
      geometry: null,
      key: null,
      waiting: new Set(),
    });
    this.root.dataset.state = "loading";
    this.slideMap.clear();
    this.overview.show();
    this.scale.show();
    fill(this.message);
    this.draw();
    return this.opening.signal;
  }

  async load(part) {
    const [{ signal }, { waiting }] = [this.opening, this];
    waiting.add(part);
    this.drawStatus();
    const drawing = await get(`slides/${this.key}/${part}`, signal).catch((error) => ({
      notes: [error.message],
    }));
    waiting.delete(part);
    if (signal.aborted) return;
    this.parts[part] = drawing;
    this.draw();
  }

  /** A bag without its slide: its tiles where they lay or, without positions, in order of their values. */
  showWithoutSlide(failure, view) {
    const placed = this.all("overlays").find((overlay) => overlay.x.length);
    if (placed) {
      this.slideMap.show(null, { bounds: boundsOf(placed) }, view);
      this.scale.show();
    }
    this.ranking = h(".ranking");
    fill(this.message, h(placed ? ".card.banner" : ".card", {}, this.explain(failure), this.ranking));
    this.draw();
  }

  all(kind) {
    const drawings = ORDER.map((part) => this.parts[part] ?? {});
    return drawings.flatMap(({ size, ramp, [kind]: items = [] }) =>
      kind === "notes" ? items : items.map((item) => ({ ...item, size, ramp })),
    );
  }

  /** The overlay that was chosen or, if this slide lacks it, the first that it has. */
  get overlay() {
    const overlays = this.look.overlay === "none" ? [] : this.all("overlays");
    return overlays.find(({ key }) => key === this.look.overlay) ?? overlays[0];
  }

  /** What is drawn now. While the view is `bare`, that is nothing. */
  get shown() {
    const chosen = (kind) => (this.look[kind] && !this.bare ? this.all(kind) : []);
    return { overlay: this.bare ? undefined : this.overlay, marks: chosen("marks"), lines: chosen("lines") };
  }

  set(look) {
    Object.assign(this.look, look);
    this.bare = false;
    this.draw();
  }

  toggleBare() {
    this.bare = !this.bare;
    this.draw();
  }

  draw(visited) {
    const { overlay, marks, lines } = this.shown;
    this.layers.forEach((layer) => layer.remove());
    this.heat = overlay && overlayLayer(overlay, this.geometry ? this.look.opacity : 1, visited);
    this.layers = this.slideMap.bounds
      ? [this.heat, marks.length && marksLayer(marks), linesLayer(lines)].filter(Boolean)
      : [];
    this.layers.forEach((layer) => layer.addTo(this.slideMap.map));
    fill(this.legend, legend(overlay, marks, this.slideMap.bounds ? lines : []));
    if (this.ranking)
      fill(this.ranking, overlay?.values?.length > 0 && !overlay.x.length && rankedTiles(overlay));
    this.drawToolbar();
    this.drawStatus();
    this.dispatchEvent(new Event("change"));
  }

  drawToolbar() {
    const [overlays, shown] = [this.all("overlays"), this.shown.overlay];
    const choice = (key, title, note) =>
      button(title, () => this.set({ overlay: key }), {
        pressed: key === (shown?.key ?? "none"),
        title: note,
      });
    const tick = (kind, text, title) => {
      const box = h("input", {
        type: "checkbox",
        checked: this.look[kind],
        onchange: () => this.set({ [kind]: box.checked }),
      });
      return this.all(kind).length > 0 && h("label", { title }, box, text);
    };
    const slider = h("input", {
      type: "range",
      min: 0,
      max: 1,
      step: 0.05,
      value: this.look.opacity,
      disabled: !shown,
    });
    slider.oninput = () => this.heat?.setOpacity((this.look.opacity = Number(slider.value)));
    slider.onchange = () => this.dispatchEvent(new Event("change"));
    fill(
      this.toolbar,
      overlays.length > 0 && [
        h(
          ".segments",
          {},
          choice("none", "None", "No overlay"),
          overlays.map(({ key, title, note }) => choice(key, title, note)),
        ),
        this.geometry && h("label", {}, "Opacity", slider),
      ],
      tick("marks", "Left out", "Tissue that was rejected or skipped"),
      tick("lines", "Outlines", "Regions and outlines"),
    );
  }

  drawStatus() {
    const notes = [...new Set(this.all("notes"))].map((note) => h(".warning", {}, note));
    fill(
      this.status,
      notes,
      this.waiting?.has("tissue") && h(".waiting", {}, "Finding the rejected tissue…"),
    );
  }

  hover({ latlng, containerPoint: { x, y } }) {
    fill(this.tooltip, tileValues(this.all("overlays"), this.all("marks"), latlng.lng, latlng.lat));
    const [field, { offsetWidth, offsetHeight }] = [this.slideMap.map.getSize(), this.tooltip];
    const beside = (position, side, limit) =>
      `${position + side + 20 > limit ? position - side - 14 : position + 14}px`;
    Object.assign(this.tooltip.style, {
      left: beside(x, offsetWidth, field.x),
      top: beside(y, offsetHeight, field.y),
    });
  }

  /** Goes to a tile, with its neighbours around it. It is framed, and not coloured. */
  visit({ x, y, size }, index) {
    const [left, top, { map }] = [x[index], y[index], this.slideMap];
    const zoom = Math.min(0, this.slideMap.zoomFor(1.6 * size, 1.6 * size));
    this.draw(index);
    map.setView([top + size / 2, left + size / 2], zoom);
    const style = { color: "#fff", weight: 3, fill: false, interactive: false, className: "visited" };
    this.layers.push(
      L.rectangle(
        [
          [top, left],
          [top + size, left + size],
        ],
        style,
      ).addTo(map),
    );
  }
}
