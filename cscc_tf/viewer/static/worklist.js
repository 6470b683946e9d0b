// The list of cases. Only the rows in view exist, so that it stays quick with many thousands.

import { $, button, fill, h } from "./dom.js";
import { callName, capital, count, fileName, percent, score, tone } from "./words.js";

const ROW_HEIGHT = 48;
const ANY_FLAG = "any";
const byName = new Intl.Collator("en", { numeric: true }).compare;
const byScore = (sign) => (a, b) => (a.score == null) - (b.score == null) || sign * (a.score - b.score);
const SORTS = {
  "": ["Run's order", () => 0],
  high: ["Highest score", byScore(-1)],
  low: ["Lowest score", byScore(1)],
  id: ["By id", (a, b) => byName(a.id, b.id)],
  centre: ["By centre", (a, b) => byName(a.centre, b.centre)],
  call: ["By call", (a, b) => byName(a.call, b.call)],
};
const flagsOf = (line) => (line.corrected == null ? line.flags : [...line.flags, "corrected"]);

export class Worklist {
  constructor(run, onChoose, onFilter) {
    Object.assign(this, { run, onChoose, shown: [], current: null });
    run.cases.forEach((line, number) =>
      Object.assign(line, { number, text: `${line.id}\n${line.patient}`.toLowerCase() }),
    );
    [this.form, this.scroller, this.rows] = [$("#filters"), $("#cases"), $("#cases > div")];
    this.drawFilters();
    this.form.oninput = () => {
      this.scroller.scrollTop = 0;
      this.update();
      onFilter();
    };
    this.form.onchange = (event) => event.target.matches("select") && event.target.blur();
    this.form.onsubmit = (event) => {
      event.preventDefault();
      document.activeElement.blur();
      if (this.shown.length) onChoose(this.shown[0]);
    };
    this.scroller.onscroll = () => this.drawRows();
    new ResizeObserver(() => this.drawRows()).observe(this.scroller);
  }

  drawFilters() {
    const { cases, kind } = this.run;
    const distinct = (values) => [...new Set(values)].filter(Boolean).sort(byName);
    const select = (name, first, options) =>
      options.length > 0 &&
      h(
        "select",
        { name, label: capital(name) },
        first && new Option(first, ""),
        options.map((own) => new Option(...own)),
      );
    const flags = distinct([...cases.flatMap((line) => line.flags), "corrected"]);
    const sorts = Object.entries(SORTS).filter(([key]) => kind !== "check" || !["high", "low"].includes(key));
    fill(
      this.form,
      h("input", {
        type: "search",
        name: "search",
        placeholder: "Search by id  ( / )",
        label: "Search",
        autocomplete: "off",
      }),
      select(
        "centre",
        "All centres",
        distinct(cases.map((line) => line.centre)).map((name) => [name, name]),
      ),
      select(
        "call",
        kind === "check" ? "Any status" : "All calls",
        distinct(cases.map((line) => line.call)).map((call) => [callName(call, kind), call]),
      ),
      select("flag", "Flagged or not", [
        ["Any flag", ANY_FLAG],
        ...flags.map((flag) => [capital(flag), flag]),
      ]),
      select(
        "sort",
        null,
        sorts.map(([key, [text]]) => [text, key]),
      ),
      cases.some((line) => line.wrong != null) &&
        h("label", {}, h("input", { type: "checkbox", name: "wrong", value: "1" }), "Wrong calls"),
      h("output.soft", { id: "count" }),
    );
  }

  get filters() {
    return Object.fromEntries(new FormData(this.form));
  }

  set filters(fields) {
    for (const control of this.form.querySelectorAll("[name]")) {
      if (control.type === "checkbox") control.checked = Boolean(fields[control.name]);
      else control.value = fields[control.name] ?? "";
    }
    this.update();
  }

  update() {
    const { search, centre, call, flag, wrong, sort } = this.filters;
    const wanted = search.trim().toLowerCase();
    const hasFlag = (line) => (flag === ANY_FLAG ? flagsOf(line).length : flagsOf(line).includes(flag));
    this.shown = this.run.cases
      .filter(
        (line) =>
          line.text.includes(wanted) && (!centre || line.centre === centre) && (!call || line.call === call),
      )
      .filter((line) => (!flag || hasFlag(line)) && (!wrong || line.wrong))
      .sort(SORTS[sort ?? ""][1]);
    const all = count(this.run.cases.length, this.run.kind === "risk" ? "tumour" : "slide");
    fill(
      $("#count"),
      this.shown.length < this.run.cases.length ? `${this.shown.length.toLocaleString("en")} of ${all}` : all,
    );
    this.rows.style.height = `${this.shown.length * ROW_HEIGHT}px`;
    this.drawRows();
  }

  drawRows() {
    const first = Math.max(0, Math.floor(this.scroller.scrollTop / ROW_HEIGHT) - 4);
    const lines = this.shown.slice(first, first + Math.ceil(this.scroller.clientHeight / ROW_HEIGHT) + 8);
    const rows = lines.map((line, index) => this.row(line, (first + index) * ROW_HEIGHT));
    fill(this.rows, rows.length ? rows : h("p.soft", {}, "No case fits these filters."));
  }

  row(line, top) {
    const { kind } = this.run;
    const flags = flagsOf(line);
    const content = [
      h("span.id", {}, kind === "risk" ? line.id : fileName(line.id)),
      h(`span.chip.${tone(line.call, kind)}`, {}, callName(line.call, kind)),
      h(
        "span.marks",
        {},
        h("span", {}, line.centre),
        line.wrong && h("span.wrong", {}, "✕ wrong"),
        line.corrected != null && h("span.corrected", {}, "✎ corrected"),
        line.flags.length > 0 &&
          h("span.flagged", {}, `⚑ ${line.flags.length > 1 ? `${line.flags.length} flags` : line.flags[0]}`),
      ),
      h("span.number", {}, kind === "grade" && line.score != null ? percent(line.score) : score(line.score)),
    ];
    const style = { top: `${top}px`, height: `${ROW_HEIGHT}px` };
    return button(content, () => this.onChoose(line), {
      className: "case",
      style,
      pressed: line === this.current,
      title: [line.id, ...flags].join("\n"),
    });
  }

  select(line) {
    this.current = line;
    const [top, { scrollTop, clientHeight }] = [this.shown.indexOf(line) * ROW_HEIGHT, this.scroller];
    if (top >= 0)
      this.scroller.scrollTop = Math.min(top, Math.max(scrollTop, top + ROW_HEIGHT - clientHeight));
    this.drawRows();
  }

  /** Chooses the next case, or with -1 the one before. */
  step(by) {
    const place = this.shown.indexOf(this.current);
    const line = this.shown[place < 0 ? 0 : place + by];
    if (line) this.onChoose(line);
  }
}
