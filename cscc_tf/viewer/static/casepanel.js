// The right-hand panel: a case's call, its cautions, its slides and its top tiles.

import { callCard } from "./calls.js";
import { $, button, fill, h } from "./dom.js";
import { valueOf } from "./legend.js";
import { capital, count, fileName, percent } from "./words.js";

function facts({ numbers, reference, wrong }, { outcome }) {
  const name = capital(outcome.name.replaceAll("_", " "));
  const chance = numbers.horizon ? `Risk by ${numbers.horizon} months` : "Probability";
  const assumed =
    numbers.prevalence && h("span.soft", {}, ` at a prevalence of ${percent(numbers.prevalence)}`);
  const tissue = numbers.n_tissue ?? numbers.n_tiles;
  const rows = [
    [name, reference && [h("b", {}, capital(reference)), wrong && h("span.wrong", {}, " ✕ wrong call")]],
    [chance, numbers.probability != null && [percent(numbers.probability), assumed]],
    ["Tissue", tissue != null && count(tissue, "tile")],
    [
      "Not scored",
      numbers.n_rejected + numbers.n_lost > 0 &&
        `${count(numbers.n_rejected + numbers.n_lost, "tile")} of tissue`,
    ],
  ];
  return rows.filter(([, value]) => value).map(([term, value]) => [h("dt", {}, term), h("dd", {}, value)]);
}

export const selected = (number) => number != null && h(".soft", {}, count(number, "tile"));

export function showCase(details, run) {
  const { id, patient, centre, fold, call, score, numbers, probabilities, cutoff, flags, notes } = details;
  const about = [
    patient !== id && patient && `Patient ${patient}`,
    centre && `Centre ${centre}`,
    fold !== centre && fold && `Fold ${fold}`,
  ];
  fill(
    $("#title"),
    h("h1", { title: id }, run.kind === "risk" ? id : fileName(id)),
    h(".soft", {}, about.filter(Boolean).join(" · ")),
  );
  const [title, called] = [
    run.kind === "check" ? "Status" : "Model's call",
    { call, score, probabilities, ...numbers },
  ];
  fill($("#model-call"), callCard(title, called, run.kind, cutoff, run.recalls && selected(numbers.n_roi)));
  fill($("#facts"), facts(details, run));
  fill(
    $("#cautions"),
    flags.length > 0 &&
      h(
        ".flags",
        {},
        flags.map((flag) => h("span.chip.amber", {}, `⚑ ${flag}`)),
      ),
    notes.map((note) => h("p", {}, note)),
  );
}

export function showSlides(slides, current, onChoose) {
  const buttons = slides.map(({ name, used }, place) =>
    button([fileName(name), !used && h("span.soft", {}, " (not used)")], () => onChoose(place), {
      pressed: place === current,
      title: name,
    }),
  );
  fill($("#slides"), slides.length > 1 && [h("h2", {}, "Slides"), h(".stack", {}, buttons)]);
}

/** The tiles with the highest values of the overlay in view. A click goes to one. */
export function showTopTiles(viewport) {
  const { overlay, key, geometry } = viewport;
  const tiles = (geometry && overlay?.x.length && !overlay.codes && overlay.top) || [];
  const buttons = tiles.map((index) => {
    const src = `api/slides/${key}/tile/${overlay.x[index]}/${overlay.y[index]}/${overlay.size}.jpg`;
    return button(
      [h("img", { src, alt: "" }), h("span", {}, valueOf(overlay, index))],
      () => viewport.visit(overlay, index),
      { title: "Go to this tile" },
    );
  });
  const panel = $("#top-tiles");
  const shows = `${key} ${overlay?.key} ${tiles.map((index) => [overlay.x[index], overlay.y[index]])}`;
  if (panel.dataset.shows === shows) return;
  panel.dataset.shows = shows;
  const title = buttons.length ? `Top tiles by ${overlay.title.toLowerCase()}` : overlay?.title;
  fill(panel, overlay && [h("h2", {}, title), h(".gallery", {}, buttons), h("p.soft", {}, overlay.note)]);
}
