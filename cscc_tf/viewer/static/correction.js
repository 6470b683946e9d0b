// Correcting a case's region. The server saves every step, and gives the call that follows from it.

import { get, post } from "./api.js";
import { callCard } from "./calls.js";
import { selected } from "./casepanel.js";
import { $, button, fill, h, toast } from "./dom.js";
import { Lasso } from "./lasso.js";
import { movedForm } from "./moved.js";

const TOOLS = { add: "#00a35c", remove: "#e6002e" };
const POLL_MS = 150;

export class Correction {
  /** `onSaved(line)` is called when a line of the worklist has changed. */
  constructor(run, viewport, onSaved) {
    Object.assign(this, { run, viewport, onSaved, tool: null, steps: Promise.resolve() });
    this.lasso = new Lasso(viewport.slideMap.map, (points) => this.step(this.tool, points));
    viewport.addEventListener("change", () => this.drawTools());
  }

  open(line, cutoff) {
    this.current = { line, cutoff, state: { revision: 0, applied: 0, undone: 0 } };
    this.choose(null);
    this.drawCall();
  }

  /** Reads the saved state of the case, and goes on reading it while its call is being made. */
  async refresh(own = this.current) {
    const state = await get(`cases/${own.line.number}/correction`).catch((error) => ({
      ...own.state,
      progress: null,
      problem: error.message,
    }));
    this.accept(own, state);
  }

  accept(own, state) {
    if (state.revision < own.state.revision) return;
    const isNews = state.revision !== own.state.revision || Boolean(state.call) !== Boolean(own.state.call);
    own.state = state;
    own.line.corrected = state.applied ? (state.call?.call ?? "") : null;
    this.onSaved(own.line);
    if (own !== this.current) return;
    if (isNews && this.viewport.geometry) this.viewport.load("correction");
    this.drawCall();
    this.drawTools();
    clearTimeout(this.timer);
    if (state.progress) this.timer = setTimeout(() => this.refresh(own), POLL_MS);
  }

  /** Steps are sent one after another, since each names the revision that it builds on. */
  step(action, points = []) {
    const [own, slide] = [this.current, Number(this.viewport.key)];
    if (!this.viewport.geometry) return;
    const overlay =
      this.viewport.overlay?.key === "risk" && this.run.recalls ? "corrected" : this.viewport.look.overlay;
    this.viewport.set({ overlay, lines: true });
    this.steps = this.steps.then(async () => {
      if (!({ undo: own.state.applied, redo: own.state.undone }[action] ?? true)) return;
      try {
        const edit = { revision: own.state.revision, action, slide, points };
        this.accept(own, await post(`cases/${own.line.number}/correction`, edit));
      } catch (error) {
        toast(error.message);
        await this.refresh(own);
      }
    });
  }

  choose(tool) {
    this.tool = tool === this.tool || !this.viewport.geometry ? null : tool;
    this.lasso.use(TOOLS[this.tool]);
    if (this.tool)
      post(`cases/${this.current.line.number}/preparation`, {}).catch((error) => toast(error.message));
    this.drawTools();
  }

  drawCall() {
    const {
      state: { applied, call, progress, problem, missing },
      cutoff,
    } = this.current;
    const [done, total] = progress ?? [];
    const working = [
      h("progress", total ? { value: done, max: total } : {}),
      h(".soft", {}, total ? `Scoring ${done} of ${total} new tiles` : "Scoring…"),
    ];
    const card = call
      ? callCard("Corrected call", call, "risk", cutoff, selected(call.n_roi))
      : h(
          ".call.muted",
          {},
          h(".soft", {}, "Corrected call"),
          problem ? h("strong", {}, "No call yet") : working,
        );
    fill($("#corrected-call"), applied > 0 && this.run.recalls && card);
    fill(
      $("#correction-notes"),
      applied > 0 && [
        call?.note && h("p", {}, `Corrected: ${call.note}`),
        problem &&
          (missing ? movedForm(missing, problem, () => this.refresh()) : h("p.warning", {}, problem)),
      ],
    );
  }

  drawTools() {
    if (!this.current || !this.viewport.geometry) return fill($("#correction"));
    const { applied, undone } = this.current.state;
    const tool = (name, text, title) =>
      button(text, () => this.choose(name), { pressed: this.tool === name, title });
    const step = (action, text, enabled, title) =>
      button(text, () => this.step(action), { disabled: !enabled, title });
    const hasOutline = this.viewport.parts.outline?.lines?.length > 0;
    const noCall =
      this.run.kind === "check" ? "" : " This model reads all tissue, so its call does not change.";
    const saved = applied > 0 && `Saved in ${this.run.review}.${this.run.recalls ? "" : noCall}`;
    fill(
      $("#correction"),
      h("h2", {}, this.run.recalls ? "Correct the region" : "Outline the tumour"),
      h(
        ".tools",
        {},
        tool("add", "+ Add", "Draw around tissue to add it (A)"),
        tool("remove", "− Remove", "Draw around tissue to remove it (R)"),
        step("undo", "Undo", applied, "Ctrl+Z"),
        step("redo", "Redo", undone, "Ctrl+Shift+Z"),
      ),
      h(
        ".links",
        {},
        step("clear", "Clear slide", true, "Empty this slide's region"),
        hasOutline &&
          this.run.recalls &&
          step("outline", "Use the outline", true, "Take the table's outline as this slide's region"),
        step("reset", "Undo all", applied, "Go back to the start"),
      ),
      this.tool
        ? h("p.soft", {}, "Drag around the tissue. Hold Space to move, Esc to stop.")
        : saved && h("p.soft", { title: saved }, `Saved as an outline.${this.run.recalls ? "" : noCall}`),
    );
  }
}
