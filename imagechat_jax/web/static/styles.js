// Browsing and searching the styles, to choose one or to add it to a comparison.

import { MOST, compare, compared, endComparison, toggle } from "./comparison.js";
import { $, all, make } from "./dom.js";
import { chatModel, setup } from "./server.js";
import { keep, kept } from "./store.js";

const MOVES = { ArrowLeft: -1, ArrowUp: -1, ArrowRight: 1, ArrowDown: 1 };
const dialog = $("#styles");
const search = $("#style-search input");
let isComparing;

export const shortName = (style) => style.split("(")[0].trim() || style;

const groups = () => chatModel()?.styles ?? {};
export const listedStyles = () => Object.values(groups()).flat();
export const takesAnyStyle = () => chatModel()?.any_style ?? setup.can.narrate_in_style;

// Returns `wanted` if the model takes it, or else a style that it does.
export function usableStyle(wanted) {
  const listed = listedStyles();
  if (!listed.length && !takesAnyStyle()) return wanted ?? ""; // It is hidden, and unused.
  if (wanted === "" || listed.includes(wanted) || (wanted && takesAnyStyle())) return wanted;
  return listed.includes("Witty") ? "Witty" : (listed[0] ?? "");
}

function open(comparing) {
  isComparing = comparing;
  $("#styles-title").textContent = comparing ? "Compare styles" : "Choose a style";
  $("#comparison").hidden = !comparing;
  search.value = "";
  search.placeholder = takesAnyStyle() ? "Search, or describe your own" : "Search";
  if (comparing) {
    const listed = listedStyles();
    const varied = ["Witty", "Sweet", "Gloomy"].filter((style) => listed.includes(style));
    compare([...new Set([kept.style, ...varied, ...listed].filter(Boolean))].slice(0, 3), mark);
  }
  list();
  dialog.showModal();
  if (comparing) $("#styles .head button").focus(); // On a phone, the search is below the cards.
  $("#styles .body").scrollTop = 0;
}

function list() {
  const words = search.value.trim();
  const lower = words.toLowerCase();
  const found = Object.entries(groups())
    .map(([name, styles]) => [name, styles.filter((style) => style.toLowerCase().includes(lower))])
    .filter(([, styles]) => styles.length);
  const count = found.flatMap(([, styles]) => styles).length;
  const isOwn = (style) => style && takesAnyStyle() && !exactly(style);
  const own = [words || kept.style].filter(isOwn);
  if (own.length) found[words ? "push" : "unshift"](["In your own words", own]);
  if (!words && !isComparing) found.unshift(["Plain", [""]]);
  $("#style-list").replaceChildren(...found.map(group));
  $("#style-list button")?.setAttribute("tabindex", 0);
  const hint = isComparing ? ` Compare up to ${MOST} at once.` : "";
  $("#style-count").textContent = `${count} ${count === 1 ? "style" : "styles"}.${hint}`;
  mark();
}

function group([name, styles]) {
  const buttons = styles.map((style) => {
    const properties = { value: style, title: style, tabIndex: -1, onclick: () => pick(style) };
    return make("button", properties, shortName(style) || "No style");
  });
  const row = make("div", { className: "row" }, ...buttons);
  return make("div", {}, make("h3", { className: "speaker" }, name), row);
}

function mark() {
  const chosen = isComparing ? compared() : [kept.style];
  all("#style-list button").forEach((button) => {
    button.ariaPressed = chosen.includes(button.value);
    button.ariaDisabled = chosen.length >= MOST && !chosen.includes(button.value);
  });
}

function pick(style) {
  if (isComparing) return toggle(style);
  keep({ style });
  dialog.close();
}

function exactly(words) {
  const isIt = (name) => name.toLowerCase() === words.toLowerCase();
  return listedStyles().find((style) => isIt(style) || isIt(shortName(style)));
}

$("#open-styles").onclick = () => open(false);
$("#open-compare").onclick = () => kept.job || open(true);
dialog.onclose = () => dialog.open || endComparison();
search.oninput = list;
$("#style-search").onsubmit = (event) => {
  event.preventDefault();
  const words = search.value.trim();
  const style = words && (exactly(words) ?? $("#style-list button")?.value);
  if (style) pick(style);
};
// The list is one stop for Tab, and the arrow keys move within it.
$("#style-list").onkeydown = (event) => {
  const buttons = all("#style-list button");
  const next = buttons[buttons.indexOf(event.target) + MOVES[event.key]];
  if (!next) return;
  event.preventDefault();
  buttons.forEach((button) => (button.tabIndex = button === next ? 0 : -1));
  next.focus();
};
