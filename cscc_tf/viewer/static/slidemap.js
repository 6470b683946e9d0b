// The slide in Leaflet. A position is (x, y) in level-0 pixels, and zoom 0 shows them one to one.

const CRS = { ...L.CRS.Simple, transformation: new L.Transformation(1, 0, 1, 0) };
const MARGIN = 0.94;

/** Each square has twice the pixels that it covers on the page, which keeps it sharp between zoom levels. */
export const SIDE = 512;
export const GRID = { tileSize: SIDE / 2, minZoom: -30, maxZoom: 30, maxNativeZoom: -1, keepBuffer: 3 };
export const levelOf = (coords) => -1 - coords.z;
export const at = (x, y) => L.latLng(y, x);

const Pixels = L.TileLayer.extend({
  getTileUrl(coords) {
    return `api/slides/${this.options.key}/${levelOf(coords)}/${coords.x}/${coords.y}.jpg`;
  },
});

export class SlideMap {
  constructor(element) {
    const zooming = { zoomSnap: 0, zoomDelta: 1, wheelPxPerZoomLevel: 70, wheelDebounceTime: 15 };
    const bare = { attributionControl: false, zoomControl: false, fadeAnimation: false, boxZoom: false };
    this.map = L.map(element, { crs: CRS, minZoom: -30, ...zooming, ...bare }).setView(at(0, 0), 0);
    new ResizeObserver(() => this.map.invalidateSize()).observe(element);
  }

  /** Shows a slide or, without a `key`, an empty field with these bounds. Returns the layer of pixels. */
  show(key, { bounds, levels }, view) {
    this.clear();
    this.bounds = bounds;
    const [left, top, right, bottom] = bounds;
    const whole = this.zoomFor(right - left, bottom - top);
    this.map.invalidateSize();
    Object.assign(this.map.options, { minZoom: Math.min(0, whole - 1), maxZoom: Math.max(2, whole + 1) });
    const [x, y, zoom] = view ?? [(left + right) / 2, (top + bottom) / 2, whole];
    this.map.stop().setView(at(x, y), zoom, { reset: true });
    if (key == null) return null;
    const options = { ...GRID, key, minNativeZoom: -1 - levels, bounds: [at(left, top), at(right, bottom)] };
    return (this.pixels = new Pixels("", { ...options, className: "pixels" }).addTo(this.map));
  }

  clear() {
    this.pixels?.remove();
    this.pixels = this.bounds = null;
  }

  zoomFor(width, height) {
    const { clientWidth, clientHeight } = this.map.getContainer();
    return Math.log2(MARGIN * Math.min(Math.max(clientWidth, 1) / width, Math.max(clientHeight, 1) / height));
  }

  fit([left, top, right, bottom] = this.bounds) {
    this.map.setView(at((left + right) / 2, (top + bottom) / 2), this.zoomFor(right - left, bottom - top));
  }

  get view() {
    const centre = this.map.getCenter();
    return [Math.round(centre.lng), Math.round(centre.lat), Number(this.map.getZoom().toFixed(3))];
  }

  /** Left, top, right and bottom of what is in view. */
  get box() {
    const seen = this.map.getBounds();
    return [seen.getWest(), seen.getSouth(), seen.getEast(), seen.getNorth()];
  }
}
