// Building elements. Text is only ever added as text, so an id or a note cannot become markup.

export const $ = (selector, root = document) => root.querySelector(selector);

/** An element from "tag.class", its properties, and its children. Empty children are left out. */
export function h(name, properties = {}, ...children) {
  const [tag, ...classes] = name.split(".");
  const element = document.createElement(tag || "div");
  const { style, dataset, label, pressed, ...rest } = properties;
  element.classList.add(...classes);
  Object.assign(element, rest);
  Object.assign(element.style, style);
  Object.assign(element.dataset, dataset);
  if (label) element.setAttribute("aria-label", label);
  if (pressed !== undefined) element.setAttribute("aria-pressed", pressed);
  return fill(element, ...children);
}

export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

export const button = (text, onclick, properties = {}) =>
  h("button", { type: "button", onclick, ...properties }, text);

let toastTimer;

/** A message that goes away by itself. */
export function toast(message) {
  const element = Object.assign($("#toast"), { textContent: message, hidden: false });
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (element.hidden = true), 6000);
}

/** Calls `actions[key]` on a key press, unless the user is typing. Keys are lower case, as in "ctrl+z". */
export function onKeys(actions) {
  document.addEventListener("keydown", (event) => {
    const typing = event.target.matches(
      "input:is([type=text], [type=search], [type=number]), textarea, select",
    );
    if (typing && event.key === "Escape") event.target.blur();
    if (typing || event.altKey || $("dialog[open]")) return;
    const control = event.ctrlKey || event.metaKey ? `ctrl+${event.shiftKey ? "shift+" : ""}` : "";
    const action = actions[control + event.key.toLowerCase()];
    if (action) {
      event.preventDefault();
      action();
    }
  });
}
