// The scale bar, and the objectives. By convention 0.5 µm per pixel is 20x.

import { button, fill, h } from "./dom.js";

const OBJECTIVES = [2, 5, 10, 20, 40];
const LONGEST_BAR = 130;
const power = (micronsPerPixel) => 10 / micronsPerPixel;

export function scale(slideMap) {
  const [bar, objectives, now] = [h(".scalebar"), h(".objectives"), h("output.power")];
  const { map } = slideMap;
  let mpp;

  function follow() {
    bar.hidden = !mpp;
    if (!mpp) return fill(now);
    const microns = mpp / 2 ** map.getZoom();
    const decade = 10 ** Math.floor(Math.log10(LONGEST_BAR * microns));
    const length = decade * [5, 2, 1].find((step) => step * decade <= LONGEST_BAR * microns);
    bar.style.width = `${length / microns}px`;
    fill(bar, length < 1000 ? `${length} µm` : `${length / 1000} mm`);
    fill(now, `${Number(power(microns).toPrecision(2))}×`);
  }

  function show(geometry) {
    mpp = geometry?.mpp;
    objectives.hidden = !slideMap.bounds;
    const zoomOf = (objective) => Math.log2(objective / power(mpp));
    const within = OBJECTIVES.filter((own) => mpp && zoomOf(own) < 0.2 && zoomOf(own) > map.getMinZoom());
    // The objective that the slide was scanned with shows its own pixels.
    const choose = (own) => map.setZoom(Math.abs(zoomOf(own)) < 0.2 ? 0 : zoomOf(own));
    fill(
      objectives,
      now,
      button("−", () => map.zoomOut(), { label: "Zoom out" }),
      button("+", () => map.zoomIn(), { label: "Zoom in" }),
      button("Fit", () => slideMap.fit(), { title: "The whole slide (F)" }),
      within.map((own) => button(`${own}×`, () => choose(own))),
      mpp && button("1:1", () => map.setZoom(0), { title: "The slide's own pixels" }),
    );
    follow();
  }

  map.on("zoom zoomend", follow);
  return { elements: [bar, objectives], show };
}
