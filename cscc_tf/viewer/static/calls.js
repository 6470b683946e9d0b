// A call as a card: its name, and its score against the cut-off or the probability of each level.

import { h } from "./dom.js";
import { apart, callName, capital, percent, tone } from "./words.js";

const share = (value) => `${100 * value}%`;

function gauge({ score, score_low: low, score_high: high }, cutoff) {
  const range = low != null && h(".range", { style: { left: share(low), width: share(high - low) } });
  const tick = cutoff != null && h(".tick", { style: { left: share(cutoff) } });
  return h(".gauge", {}, range, tick, h(".dot", { style: { left: share(score) } }));
}

function levels(probabilities, call) {
  return Object.entries(probabilities).map(([level, value]) =>
    h(
      level === call ? ".level.called" : ".level",
      {},
      h("span", {}, capital(level)),
      h(".track", {}, h("span", { style: { width: share(value) } })),
      h("span.number", {}, percent(value)),
    ),
  );
}

export function callCard(title, called, kind, cutoff, ...more) {
  const hasScore = kind === "risk" && called.score != null;
  const [score, limit] = hasScore ? apart(called.score, cutoff) : [];
  return h(
    `.call.${tone(called.call, kind)}`,
    {},
    h(".soft", {}, title),
    h("strong", {}, callName(called.call, kind)),
    hasScore && [
      gauge(called, cutoff),
      h(".score", {}, "Score ", h("b", {}, score)),
      limit && h(".soft", {}, `Cut-off ${limit}`),
    ],
    levels(called.probabilities ?? {}, called.call),
    more,
  );
}
