// The dialog that plans a reader study, and gives each reader an address of their own.

import { get, post } from "./api.js";
import { $, fill, h, toast } from "./dom.js";
import { count } from "./words.js";

const USUAL_CASES = 50;

/** `lines` are the cases in the worklist, from which a new study draws its own. */
export async function openStudy(lines, enrolled) {
  const study = await get("readers").catch((error) => toast(error.message));
  if (!study) return;
  const number = (value, limits) => h("input", { type: "number", required: true, value, ...limits });
  const [cases, seed] = [
    number(Math.min(USUAL_CASES, lines.length), { min: 1, max: lines.length }),
    number(study.seed, { min: 0 }),
  ];
  const [name, problem] = [
    h("input", {
      type: "text",
      required: true,
      maxLength: 80,
      label: "Reader's name",
      placeholder: "Reader's name",
    }),
    h("p.warning"),
  ];

  async function enrol(reader) {
    const plan = study.cases
      ? { among: [] }
      : { count: cases.valueAsNumber, seed: seed.valueAsNumber, among: lines.map(({ id }) => id) };
    try {
      const { token } = await post("readers", { name: reader, ...plan });
      await openStudy(lines, { reader, href: new URL(`../${token}/`, location).href });
    } catch (error) {
      fill(problem, error.message);
    }
  }

  const readers = study.readers.map(([reader, done]) =>
    h(
      ".reader",
      {},
      h("span", {}, reader),
      h("progress", { value: done, max: study.cases }),
      h("span.number", {}, `${done} of ${study.cases}`),
      h(
        "button",
        { type: "button", onclick: () => enrol(reader), disabled: done === study.cases },
        "Carry on",
      ),
    ),
  );
  const onsubmit = (event) => (event.preventDefault(), enrol(name.value));
  fill(
    $("#study-content"),
    h(
      "form",
      { onsubmit },
      study.cases
        ? h(
            "p",
            {},
            `Every reader reads the same ${count(study.cases, "case")}, in an order of their own (seed ${study.seed}).`,
          )
        : h(
            "p",
            {},
            h("label", {}, "Draw", cases, `of the ${count(lines.length, "case")} in the worklist,`),
            " ",
            h("label", {}, "with seed", seed),
          ),
      readers,
      h(".row", {}, name, h("button.primary", {}, "Add reader")),
      problem,
    ),
    enrolled &&
      h(
        ".address",
        {},
        h(
          "a",
          { href: enrolled.href, target: "_blank", rel: "noopener" },
          `Open the study of ${enrolled.reader}`,
        ),
        h("code", {}, enrolled.href),
        h("p.soft", {}, "This address shows nothing else. Close this tab before you hand over the screen."),
      ),
    h(
      "p.soft",
      {},
      "Answers and times go to ",
      h("code", {}, study.file),
      ". Give that file to ",
      h("code", {}, "cscc compare"),
      " for the agreement.",
    ),
  );
  if (!$("#study").open) $("#study").showModal();
}
