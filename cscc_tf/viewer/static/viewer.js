// The viewer's page: it joins the worklist, the slide, the case's panel and the address.

import { readAddress, writeAddress } from "./address.js";
import { get } from "./api.js";
import { showCase, showSlides, showTopTiles } from "./casepanel.js";
import { Correction } from "./correction.js";
import { $, fill, h, onKeys, toast } from "./dom.js";
import { openStudy } from "./enrol.js";
import { saveFigure } from "./figure.js";
import { movedForm } from "./moved.js";
import { LOOK, Viewport } from "./viewport.js";
import { fileName } from "./words.js";
import { Worklist } from "./worklist.js";

const run = await get("run").catch((error) => {
  fill($("#viewport"), h("p.warning", {}, error.message));
  throw error;
});
const explain = (error) =>
  error.missing
    ? movedForm(error.missing, error.message, () => openSlide(now.slide))
    : h("p", {}, error.message);
const viewport = new Viewport($("#viewport"), explain);
const worklist = new Worklist(run, (line) => openCase(line), remember);
const correction = new Correction(run, viewport, () => worklist.drawRows());
let now = { line: null, slides: [], slide: 0 };

function remember() {
  if (!now.line) return;
  const [x, y, zoom] = (viewport.slideMap.bounds ? viewport.slideMap.view : now.view) ?? [];
  const look = Object.entries(viewport.look).filter(([name, value]) => value !== LOOK[name]);
  writeAddress({
    case: now.line.id,
    slide: now.slide || "",
    x,
    y,
    zoom,
    ...Object.fromEntries(look),
    ...worklist.filters,
  });
}

async function openCase(line, slide = 0, view) {
  const own = (now = { line, slides: [], slide, view });
  worklist.select(line);
  viewport.close();
  const details = await get(`cases/${line.number}`).catch((error) => toast(error.message));
  if (own !== now || !details) return;
  now.slides = details.slides;
  showCase(details, run);
  correction.open(line, details.cutoff);
  if (!now.slides.length)
    return fill(viewport.message, h(".card", {}, h("p", {}, "This case has no slide that could be used.")));
  await openSlide(now.slides[slide] ? slide : 0, view);
}

async function openSlide(place, view) {
  const own = now;
  if (!own.slides[place]) return;
  Object.assign(own, { slide: place, view });
  showSlides(own.slides, place, openSlide);
  await viewport.open(own.slides[place].key, ["model", "outline", "correction", "tissue"], view);
}

function restore() {
  const fields = readAddress();
  const view = [fields.x, fields.y, fields.zoom].map(Number);
  const opacity = fields.opacity >= 0 && fields.opacity <= 1 ? Number(fields.opacity) : LOOK.opacity;
  Object.assign(viewport.look, {
    overlay: fields.overlay ?? "",
    opacity,
    marks: fields.marks !== "false",
    lines: fields.lines !== "false",
  });
  worklist.filters = fields;
  const named = run.cases.find(({ id }) => id === fields.case);
  if (fields.case && !named) toast(`This run has no case ${fields.case}.`);
  const line = named ?? worklist.shown[0] ?? run.cases[0];
  if (line)
    openCase(line, Number(fields.slide) || 0, named && view.every(Number.isFinite) ? view : undefined);
}

const figure = () => saveFigure(viewport, fileName(now.line.id));
const overlayKey = (place) => () =>
  viewport.set({ overlay: viewport.all("overlays")[place - 1]?.key ?? "none" });
const [next, previous] = [1, -1].map((by) => () => worklist.step(by));
const toggleList = () => document.body.classList.toggle("without-list");
const help = () => $("#help").showModal();

onKeys({
  n: next,
  j: next,
  pagedown: next,
  p: previous,
  k: previous,
  pageup: previous,
  "]": () => openSlide(now.slide + 1),
  "[": () => openSlide(now.slide - 1),
  ...Object.fromEntries([0, 1, 2, 3, 4].map((place) => [place, overlayKey(place)])),
  h: () => viewport.toggleBare(),
  f: () => viewport.slideMap.bounds && viewport.slideMap.fit(),
  w: toggleList,
  s: figure,
  a: () => correction.choose("add"),
  r: () => correction.choose("remove"),
  escape: () => correction.choose(null),
  "ctrl+z": () => correction.step("undo"),
  "ctrl+shift+z": () => correction.step("redo"),
  "ctrl+y": () => correction.step("redo"),
  "/": () => $("#filters [type=search]").focus(),
  "?": help,
});
const buttons = {
  next,
  previous,
  figure,
  keys: help,
  list: toggleList,
  readers: () => openStudy(worklist.shown),
};
for (const [id, onclick] of Object.entries(buttons)) $(`#${id}`).onclick = onclick;
$("#readers").hidden = run.kind === "check";
viewport.addEventListener("picture", () => correction.refresh());
viewport.addEventListener("move", remember);
viewport.addEventListener("change", () => (showTopTiles(viewport), remember()));
addEventListener("popstate", restore);
document.title = `${run.name} · cscc view`;
fill($("#run"), h("b", {}, run.name), h("span.soft", {}, `cscc ${run.command}`));
restore();
