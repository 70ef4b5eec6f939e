// The latest reply, given again in several styles. The talk changes only if one is used.

import { $, announce, icon, make } from "./dom.js";
import { step } from "./server.js";
import { keep, kept } from "./store.js";
import { shortName } from "./styles.js";

export const MOST = 6;

const cards = new Map(); // From a style to its card, and what stops its reply.
let before, queue, onToggle;

export const compared = () => [...cards.keys()];

export function compare(styles, listener) {
  endComparison();
  [before, queue, onToggle] = [kept.turns.slice(0, -1), Promise.resolve(), listener];
  const { kind, text } = before.at(-1) ?? {};
  $("#compared").textContent = kind === "message" ? `In reply to “${text}”` : "About your photo";
  styles.forEach(toggle);
}

export function endComparison() {
  compared().forEach(remove);
}

export function toggle(style) {
  if (cards.has(style)) remove(style);
  else if (cards.size < MOST) add(style);
  onToggle();
}

function remove(style) {
  cards.get(style).running.abort();
  cards.get(style).card.remove();
  cards.delete(style);
}

function add(style) {
  const name = shortName(style);
  const text = make("p", { className: "text", dir: "auto" });
  const use = make("button", { className: "use", ariaLabel: `Use this: ${name}` }, "Use this");
  const close = make("button", { className: "quiet", ariaLabel: `Remove ${name}` }, icon("close"));
  const title = make("h3", { className: "speaker" }, name);
  const card = make("li", { className: "streaming" }, title, close, text, use);
  const running = new AbortController();
  let reply;
  use.ariaDisabled = true;
  close.onclick = () => (toggle(style), $("#styles .head button").focus());
  cards.set(style, { card, running });
  $("#cards").append(card);
  card.scrollIntoView({ block: "nearest" });

  const job = { action: "reply", style, model: kept.model };
  const show = ({ turns }) => (text.textContent = (reply = turns.at(-1))?.text ?? "");
  // In turn, so that one visitor takes one place in the server's queue.
  queue = queue.then(async () => {
    try {
      await step(job, before, show, running.signal);
      use.ariaDisabled = false;
      use.onclick = () => (keep({ style, turns: [...before, reply] }), $("#styles").close());
      announce(`${name}: ${reply.text}`);
    } catch (error) {
      text.textContent = error.message;
    }
    card.className = "";
  });
}
