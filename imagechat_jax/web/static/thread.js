// The thread of turns, and the sign that work is going on.

import { $, all, icon, make } from "./dom.js";
import { LABELS, isStreaming, shownTurns, start } from "./jobs.js";
import { light } from "./stage.js";
import { keep, kept, onChange } from "./store.js";
import { shortName } from "./styles.js";

const KINDS = { reply: "Reply", question: "A question for you", story: "The story" };
const drawn = new WeakMap(); // From an item to what it shows. One that is unchanged keeps its focus.
let [follows, lastTop, lastJob] = [true, 0, null];

function draw() {
  const turns = shownTurns();
  const first = turns.findLastIndex(({ kind }) => kind === "photo") + 1;
  const asked = turns.findLastIndex(({ kind }) => kind === "question");
  const items = [...$("#turns").children];
  turns.forEach((turn, n) => {
    // Only this photo's stories have regions to light, and only its last question takes answers.
    const isLive = n >= first && (turn.kind === "story" || n === asked);
    const key = JSON.stringify([turn, isLive]);
    if (drawn.get(items[n]) === key) return;
    const item = make("li", { className: turn.kind }, ...content(turn, isLive));
    drawn.set(item, key);
    items[n] ? items[n].replaceWith(item) : $("#turns").append(item);
  });
  items.slice(turns.length).forEach((item) => item.remove());
  [...$("#turns").children].forEach((item, n) =>
    item.classList.toggle("streaming", isStreaming() && n === turns.length - 1),
  );

  const answer = turns.slice(asked).findLast((turn) => turn.answer)?.answer;
  all(".choice").forEach((button) => (button.ariaPressed = button.textContent === answer));
  all(".question button").forEach((button) => (button.ariaDisabled = Boolean(kept.job)));
  const own = $(".question input");
  if (own && own.value !== kept.ownAnswer) own.value = kept.ownAnswer;
  $("#working").hidden = !kept.job || isStreaming();
  $("#working span").textContent = LABELS[kept.job?.action] ?? "";
  tick();
  if (kept.job && kept.job !== lastJob) follows = true;
  lastJob = kept.job;
}

function content(turn, isLive) {
  if (turn.kind === "photo") return ["A new photo"];
  const words = isLive && turn.sentences ? turn.sentences.flatMap(sentence).slice(1) : [turn.text];
  const text = make("p", { className: "text", dir: "auto" }, ...words);
  if (turn.kind === "message") {
    const noted = turn.learned && `Noted: ${turn.learned.join(", ")}`;
    const learned = noted && make("p", { className: "learned" }, icon("heart"), noted);
    return [make("span", { className: "unseen" }, "You:"), text, learned];
  }
  const style = shortName(turn.style ?? "");
  const name = turn.kind === "reply" && style ? [style] : [KINDS[turn.kind], style];
  const speaker = make("p", { className: "speaker" }, name.filter(Boolean).join(" · "));
  return [speaker, text, isLive && turn.kind === "question" && answers(turn.choices ?? [])];
}

// A real button cannot flow over several lines.
function sentence(told) {
  const span = make("span", { className: "sentence", role: "button", tabIndex: 0 }, told.text);
  const on = () => light(told, span);
  span.onpointerenter = span.onfocus = span.onclick = on;
  span.onkeydown = (event) => {
    if (!["Enter", " "].includes(event.key)) return;
    event.preventDefault();
    on();
  };
  span.onblur = () => light();
  span.onpointerleave = () => document.activeElement !== span && light();
  span.setAttribute("aria-describedby", "caption");
  return [" ", span];
}

function answers(choices) {
  const buttons = choices.map((text) =>
    make("button", { className: "choice", onclick: () => start({ action: "answer", text }) }, text),
  );
  const own = make("input", { placeholder: "Or your own words", dir: "auto", required: true });
  own.ariaLabel = "Your own answer";
  own.oninput = () => keep({ ownAnswer: own.value });
  const form = make("form", {}, own, make("button", {}, "Answer"));
  form.onsubmit = (event) => {
    event.preventDefault();
    start({ action: "answer", text: own.value, typedIn: "ownAnswer" }, { ownAnswer: "" });
  };
  return make("div", { className: "row" }, ...buttons, form);
}

function tick() {
  const seconds = kept.job ? Math.floor((Date.now() - kept.job.since) / 1000) : 0;
  $("#working small").textContent = seconds >= 3 && seconds < 600 ? `${seconds} s` : "";
}

// The thread stays at its end, unless the person has scrolled up to read.
export function follow() {
  if (follows) $("#thread").scrollTop = $("#thread").scrollHeight;
}

$("#thread").onscroll = ({ target: { scrollTop, scrollHeight, clientHeight } }) => {
  const isAtEnd = scrollHeight - scrollTop - clientHeight < 24;
  follows = isAtEnd || (follows && scrollTop >= lastTop);
  lastTop = scrollTop;
};
new ResizeObserver(follow).observe($("#thread"));
setInterval(() => kept.job && tick(), 500);
onChange(draw);
