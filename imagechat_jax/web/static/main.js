// Starts the page, shows the controls that the models have a use for, and runs the message box.

import { $, all, make, notify, rescueFocus } from "./dom.js";
import { hasCamera } from "./intake.js";
import "./interests.js";
import { cancel, resume, shownTurns, start, stop, yieldTo } from "./jobs.js";
import { chatModel, loadSetup, setup } from "./server.js";
import { changed, keep, kept, onChange, restore } from "./store.js";
import { listedStyles, shortName, takesAnyStyle, usableStyle } from "./styles.js";
import { follow } from "./thread.js";

const REDOING = ["retry", "look"];
const message = $("#message");
let focused;

function draw() {
  const { photo, job } = kept;
  const [chats, { can }] = [Boolean(chatModel()), setup];
  const [asked, { kind: last } = {}] = [shownTurns().at(-2), shownTurns().at(-1)];
  const answers = chats ? chatModel().answers : can.answer;
  const wasAsked = last === "reply" && asked?.kind === "message" && asked.text.includes("?");
  const hasStyles = listedStyles().length > 0 || takesAnyStyle();
  const shown = {
    "#welcome": !photo,
    ".when-talking": photo,
    "#bar .take-photo": photo && hasCamera,
    "#welcome .take-photo": hasCamera,
    "#opening": job,
    "#open-interests": can.follow_profile || kept.topics.length,
    "#leaning": can.follow_profile,
    "#story": can.narrate,
    "#question": can.ask,
    "#go-on": chats,
    "#reply-tools": chats && (job ? REDOING.includes(job.action) : ["reply", "message"].includes(last)),
    "#look": wasAsked && can.answer && !answers,
    "#open-compare": hasStyles && last === "reply",
    "#open-styles": hasStyles,
    "#model": $("#model").length > 1,
    "#message": chats || can.answer,
    "#composer": chats || can.answer || hasStyles || job,
    "#send": chats || can.answer || job,
  };
  const hidden = new Map();
  for (const [selector, isShown] of Object.entries(shown)) {
    all(selector).forEach((element) => hidden.set(element, !isShown));
  }
  hidden.forEach((isHidden, element) => (element.hidden = isHidden));
  // Unlike `disabled`, this leaves the focus where it is.
  all("#prompts button, #reply-tools button").forEach((one) => (one.ariaDisabled = Boolean(job)));
  $("#send").ariaLabel = $("#send").title = job ? "Stop" : "Send";
  $("#send use").setAttribute("href", job ? "#i-stop" : "#i-send");
  $("#open-styles b").textContent = shortName(kept.style) || "none";
  $("#model").value = kept.model;
  const invitation = answers ? "Say or ask anything" : "Say something";
  message.placeholder = chats ? invitation : "Ask about the photo";
  if (message.value !== kept.draft) message.value = kept.draft;
  message.style.height = "auto";
  message.style.height = `${message.scrollHeight}px`;
  follow();
  if (focused && !focused.checkVisibility() && !$("dialog[open]")) rescueFocus();
}

function send() {
  const text = message.value.trim();
  if (text) start({ action: "reply", text, typedIn: "draft" }, { draft: "" });
}

function useModel(model) {
  const served = all("#model option").map((option) => option.value);
  kept.model = served.includes(model) ? model : (served[0] ?? "");
  return { model: kept.model, style: usableStyle(kept.style) };
}

function promise() {
  const { can } = setup;
  const count = listedStyles().length;
  const does = [
    chatModel() && (count > 1 ? `chats in ${count} styles` : "chats"),
    can.answer && "answers your questions",
    can.narrate && "tells the photo’s story",
    can.follow_profile && "remembers what interests you",
  ];
  return `It ${new Intl.ListFormat("en").format(does.filter(Boolean))}.`;
}

document.addEventListener("focusin", ({ target }) => (focused = target));
message.oninput = () => keep({ draft: message.value });
message.onkeydown = (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  send();
};
document.onkeydown = ({ key }) => {
  if (key === "Escape" && !$("dialog[open]")) stop();
};
// The second click of a double click would stop what the first began.
$("#send").onclick = ({ detail }) => detail < 2 && (kept.job ? stop() : send());
$("#story").onclick = () => start({ action: "story" });
$("#question").onclick = () => start({ action: "question" });
$("#go-on").onclick = () => start({ action: "reply" });
$("#retry").onclick = () => start({ action: "retry" });
$("#look").onclick = () => start({ action: "look" });
$("#model").onchange = ({ target }) => keep(useModel(target.value));
$("#start-over").onclick = () => {
  cancel();
  const { photo, turns, draft, ownAnswer } = kept;
  keep({ photo: null, turns: [], draft: "", ownAnswer: "" });
  notify("The photo and the talk are erased.", () => keep({ photo, turns, draft, ownAnswer }));
};

await loadSetup();
await restore(yieldTo);
$("#model").append(...Object.keys(setup.models).map((name) => make("option", {}, name)));
if (setup.brief_answers) $("#model").append(make("option", { value: "" }, "brief answers"));
Object.assign(kept, useModel(kept.model)); // The server may now have other models.
$("#promise").textContent = promise();
onChange(draw);
changed();
resume();
