// Saving the view as a figure. The server draws it again from the slide, at the size of a printed page.

import { request } from "./api.js";
import { h, toast } from "./dom.js";

export async function saveFigure(viewport, name) {
  if (!viewport.geometry) return toast("A figure needs the slide.");
  const [[left, top, right, bottom], shown] = [viewport.slideMap.box, viewport.shown];
  const query = new URLSearchParams({
    left,
    top,
    right,
    bottom,
    overlay: shown.overlay?.key ?? "",
    opacity: viewport.look.opacity,
  });
  for (const kind of ["marks", "lines"]) if (shown[kind].length) query.append("show", kind);
  try {
    const href = URL.createObjectURL(
      await (await request(`slides/${viewport.key}/figure.png?${query}`)).blob(),
    );
    h("a", { href, download: `${name}-${shown.overlay?.key ?? "slide"}.png` }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  } catch (error) {
    toast(error.message);
  }
}
