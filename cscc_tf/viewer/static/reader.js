// A reader's page. It shows what the server gives for the next step, and knows nothing else.

import { get, post } from "./api.js";
import { callCard } from "./calls.js";
import { $, button, fill, h, onKeys, toast } from "./dom.js";
import { Stopwatch } from "./stopwatch.js";
import { Viewport } from "./viewport.js";
import { capital, count } from "./words.js";

const viewport = new Viewport($("#viewport"), (error) => h("p", {}, error.message));
const [form, stopwatch] = [$("#answer"), new Stopwatch()];
let [step, slide] = [null, 0];

function openSlide(place) {
  if (!step.slides?.[place]) return;
  slide = place;
  const buttons = step.slides.map((_, own) =>
    button(`Slide ${own + 1}`, () => openSlide(own), { pressed: own === place }),
  );
  fill(
    $("#slides"),
    buttons.length > 1 && [h("h2", {}, `This case has ${buttons.length} slides`), h(".tools", {}, buttons)],
  );
  viewport.open(step.slides[place], step.model ? ["model"] : []);
}

function show(next) {
  const isSameCase = step?.position === next.position;
  const { reader, position, total, reading, kind, outcome, model, blind, choices } = (step = next);
  fill($("#run"), h("b", {}, "Reader study"), h("span.soft", {}, reader));
  Object.assign($("#progress"), { value: position, max: total });
  if (position === total) {
    viewport.close();
    return fill(
      $("main"),
      h(
        ".card.finished",
        {},
        h("h1", {}, "Finished"),
        h("p", {}, `Your answers on ${count(total, "case")} are saved. You can close this tab.`),
      ),
    );
  }
  document.body.dataset.step = `${position + 1} ${reading}`;
  const stages = ["Without the model", "With the model"].map((text, own) =>
    h(own === Number(Boolean(model)) ? "li.now" : "li", {}, text),
  );
  fill($("#title"), h("h1", {}, `Case ${position + 1} of ${total}`), h("ol.stages", {}, stages));
  fill($("#model-call"), model && callCard("Model's call", model, kind, model.cutoff));
  const name = outcome.replaceAll("_", " ");
  fill($("#question"), kind === "risk" ? `What is the risk of ${name}?` : `What is the ${name}?`);
  fill(
    $("#choices"),
    choices.map((value, place) =>
      h(
        "label",
        {},
        h("input", { type: "radio", name: "choice", value, required: true }),
        capital(value),
        value === blind && h("span.soft", {}, "your first answer"),
        place < 9 && h("kbd", {}, place + 1),
      ),
    ),
  );
  form.reset();
  fill($("#save"), model ? "Save and go on" : "Save and show the model");
  if (isSameCase && model) viewport.load("model");
  else openSlide(0);
  stopwatch.start(JSON.stringify([reader, position, reading]));
}

form.onsubmit = async (event) => {
  event.preventDefault();
  if ($("#save").disabled) return;
  $("#save").disabled = true;
  const { position, reading } = step;
  try {
    const next = await post("reading", {
      position,
      reading,
      seconds: stopwatch.read(),
      ...Object.fromEntries(new FormData(form)),
    });
    stopwatch.stop();
    $("#save").disabled = false;
    show(next);
  } catch (error) {
    $("#save").disabled = false;
    toast(error.message);
    if (error.status === 409) show(await get("reading"));
  }
};

onKeys({
  ...Object.fromEntries(
    [1, 2, 3, 4, 5, 6, 7, 8, 9].map((key) => [key, () => form.elements.choice?.[key - 1]?.click()]),
  ),
  enter: () => form.requestSubmit(),
  "]": () => openSlide(slide + 1),
  "[": () => openSlide(slide - 1),
  h: () => viewport.toggleBare(),
  f: () => viewport.slideMap.bounds && viewport.slideMap.fit(),
});
get("reading").then(show, (error) => fill($("main"), h("p.warning", {}, error.message)));
