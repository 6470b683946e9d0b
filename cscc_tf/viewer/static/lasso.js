// Drawing around tissue with the pointer. While the space bar is held, a drag moves the slide instead.

const LEAST_STEP = 3;

export class Lasso {
  /** `onDrawn(points)` gets each closed line in level-0 pixels. */
  constructor(map, onDrawn) {
    Object.assign(this, { map, onDrawn, colour: null, panning: false });
    const element = map.getContainer();
    element.addEventListener("pointerdown", (event) => this.start(event));
    element.addEventListener("pointermove", (event) => this.extend(event));
    element.addEventListener("pointerup", () => this.finish());
    element.addEventListener("dragstart", (event) => event.preventDefault());
    element.addEventListener("pointercancel", () => this.drop());
    for (const kind of ["keydown", "keyup"]) {
      document.addEventListener(kind, (event) => {
        if (event.key !== " " || !this.colour || event.target.matches("input")) return;
        event.preventDefault();
        this.use(this.colour, kind === "keydown");
      });
    }
  }

  /** Draws in this colour from now on. With none, drawing is off. */
  use(colour, panning = false) {
    Object.assign(this, { colour, panning, active: Boolean(colour) && !panning });
    this.drop();
    this.map.dragging[this.active ? "disable" : "enable"]();
    this.map.getContainer().classList.toggle("drawing", this.active);
  }

  start(event) {
    if (!this.active || event.button !== 0) return;
    this.map.getContainer().setPointerCapture(event.pointerId);
    const style = { color: this.colour, weight: 2, dashArray: "6 4", fillOpacity: 0.15, interactive: false };
    this.line = L.polygon([], style).addTo(this.map);
    this.points = [];
    this.extend(event);
  }

  extend(event) {
    const place = this.line && this.map.mouseEventToContainerPoint(event);
    if (!place || (this.points.length && place.distanceTo(this.last) < LEAST_STEP)) return;
    this.last = place;
    this.points.push(this.map.containerPointToLatLng(place));
    this.line.setLatLngs(this.points);
  }

  finish() {
    const points = this.line ? this.points : [];
    this.drop();
    if (points.length > 2) this.onDrawn(points.map(({ lng, lat }) => [Math.round(lng), Math.round(lat)]));
  }

  drop() {
    this.line?.remove();
    this.line = null;
  }
}
