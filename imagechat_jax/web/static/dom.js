// Whatever a person or a model wrote is added as text, never as HTML.

export const $ = (selector) => document.querySelector(selector);
export const all = (selector) => [...document.querySelectorAll(selector)];

export function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.filter(Boolean));
  return element;
}

export function icon(name) {
  const [svg, use] = ["svg", "use"].map((tag) =>
    document.createElementNS("http://www.w3.org/2000/svg", tag),
  );
  use.setAttribute("href", `#i-${name}`);
  svg.append(use);
  return svg;
}

// Has a screen reader say this, once it has finished what it is saying.
export function announce(text) {
  // A dialog silences the page behind it.
  ($("dialog[open] > [role=status]") ?? $("#announcer")).replaceChildren(make("span", {}, text));
}

// Shows a message until it is dismissed, or the next thing is done.
export function notify(text = "", undo = null) {
  const hadFocus = $("#notice").contains(document.activeElement);
  $("#notice").hidden = !text;
  $("#notice p").textContent = text;
  $("#undo").hidden = !undo;
  $("#undo").onclick = () => (undo(), notify());
  if (hadFocus && !text) rescueFocus();
}

// For when the control that had the focus has gone. The message box would raise a phone's keyboard.
export function rescueFocus() {
  ($("#talk").hidden ? $("#welcome button") : $("#thread")).focus({ preventScroll: true });
}

// Returns a file picker's choice, and lets the same file be chosen again.
export function takeFile(input) {
  const [file] = input.files;
  input.value = "";
  return file;
}

$("#dismiss").onclick = () => notify();
