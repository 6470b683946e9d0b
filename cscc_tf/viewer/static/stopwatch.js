// How long a reader has looked at one step. Time in a hidden tab does not count, and a reload loses none.

export class Stopwatch {
  constructor() {
    for (const kind of ["visibilitychange", "pagehide"]) addEventListener(kind, () => this.read());
  }

  start(step) {
    Object.assign(this, { step, since: null });
    this.read();
  }

  /** The seconds so far. */
  read() {
    if (!this.step) return 0;
    const now = performance.now();
    const seconds =
      Number(sessionStorage.getItem(this.step)) + (this.since == null ? 0 : (now - this.since) / 1000);
    sessionStorage.setItem(this.step, seconds);
    this.since = document.hidden ? null : now;
    return seconds;
  }

  stop() {
    sessionStorage.removeItem(this.step);
    this.step = null;
  }
}
