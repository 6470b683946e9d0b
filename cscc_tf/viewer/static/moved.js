// Asking where the slides, or the model, have gone.

import { post } from "./api.js";
import { fill, h, toast } from "./dom.js";

const QUESTIONS = {
  slides: "Where are the slides now? Give their folder, or the cohort table, once for the whole run.",
  model: "Give the model's folder.",
};

export function movedForm(what, reason, onFound) {
  const place = h("input", {
    type: "text",
    required: true,
    label: `Folder of the ${what}`,
    placeholder: "A path on the machine that runs cscc view",
  });
  const [submit, problem] = [h("button.primary", {}, "Find"), h("p.warning")];
  async function onsubmit(event) {
    event.preventDefault();
    submit.disabled = true;
    try {
      const { found, total } = await post(`moved/${what}`, { place: place.value });
      if (found) toast(`Found ${found} of the run's ${total} slides.`);
      onFound();
    } catch (error) {
      fill(problem, error.message);
    }
    submit.disabled = false;
  }
  return h(
    "form.moved",
    { onsubmit },
    h("p", {}, h("b", {}, reason), " ", QUESTIONS[what]),
    h(".row", {}, place, submit),
    problem,
  );
}
