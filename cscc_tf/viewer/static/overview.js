// The whole slide in a corner, with a frame around what is in view. A click or a drag moves the frame.

import { fill, h } from "./dom.js";
import { at, SIDE } from "./slidemap.js";

const WIDTH = 150;

export function overview(slideMap) {
  const [element, frame] = [h(".overview", { hidden: true, label: "Overview" }), h(".frame")];
  let scale;
  const place = (left, top, width, height) => ({
    left: `${(left - slideMap.bounds[0]) * scale}px`,
    top: `${(top - slideMap.bounds[1]) * scale}px`,
    width: `${width * scale}px`,
    height: `${height * scale}px`,
  });

  function follow() {
    if (element.hidden || !slideMap.bounds) return;
    const [left, top, right, bottom] = slideMap.box;
    Object.assign(frame.style, place(left, top, right - left, bottom - top));
  }

  function show(key, geometry) {
    element.hidden = !geometry;
    if (!geometry) return;
    const [left, top, right, bottom] = geometry.bounds;
    const longest = Math.max(right - left, bottom - top);
    const level = Math.min(geometry.levels, Math.max(0, Math.ceil(Math.log2(longest / SIDE))));
    const [extent, pictures] = [SIDE * 2 ** level, []];
    scale = WIDTH / longest;
    for (let row = Math.floor(top / extent); row * extent < bottom; row++) {
      for (let column = Math.floor(left / extent); column * extent < right; column++) {
        const [src, style] = [
          `api/slides/${key}/${level}/${column}/${row}.jpg`,
          place(column * extent, row * extent, extent, extent),
        ];
        pictures.push(h("img", { src, style, alt: "", draggable: false }));
      }
    }
    Object.assign(element.style, {
      width: `${(right - left) * scale}px`,
      height: `${(bottom - top) * scale}px`,
    });
    fill(element, pictures, frame);
    follow();
  }

  element.onpointerdown = element.onpointermove = (event) => {
    if (event.buttons !== 1) return;
    const { left, top } = element.getBoundingClientRect();
    const [x, y] = [event.clientX - left, event.clientY - top].map(
      (own, axis) => slideMap.bounds[axis] + own / scale,
    );
    slideMap.map.panTo(at(x, y), { animate: false });
  };
  slideMap.map.on("move zoomend resize", follow);
  return { element, show };
}
