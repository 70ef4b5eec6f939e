// One piece of work at a time. The talk changes only when it ends, so it can always be repeated.

import { announce, notify } from "./dom.js";
import { chatModel, openPhoto, setup, step } from "./server.js";
import { changed, keep, kept } from "./store.js";

export const LABELS = {
  photo: "Opening the photo",
  reply: "Thinking",
  retry: "Thinking again",
  look: "Looking at the photo",
  question: "Thinking of a question",
  answer: "Finding that, and writing the story",
  story: "Looking closely, and writing the story",
  region: "Looking at that part",
};

let running, progress;

// Starts a job, unless there is one. `changes` are stored with it.
export function start(job, changes = {}) {
  if (kept.job) return;
  notify();
  keep({ ...changes, job: { ...job, style: kept.style, model: kept.model, since: Date.now() } });
  resume();
}

export async function resume() {
  const { job } = kept;
  if (!job) return;
  const { signal } = (running = new AbortController());
  announce(`${LABELS[job.action]}…`);
  try {
    await (job.action === "photo" ? showPhoto(job, signal) : takeStep(job, signal));
  } catch (error) {
    if (signal.aborted) return;
    cancel();
    notify(error.message);
  }
}

// Keeps what has been shown so far.
export function stop() {
  if (!kept.job) return;
  const { action, text } = kept.job;
  if (progress || (action === "reply" && text && chatModel())) finish(outcome());
  else cancel();
  announce("Stopped.");
}

// Drops the job, and puts what was typed for it back in its box.
export function cancel() {
  if (!kept.job) return;
  const { text, typedIn } = kept.job;
  finish(typedIn ? { [typedIn]: [text, kept[typedIn]].filter(Boolean).join(" ") } : {});
}

// Another tab has moved the talk on, perhaps with this very job, which a new tab resumes.
export function yieldTo({ turns }) {
  if (!turns || !kept.job) return;
  const isDone = turns.slice(kept.turns.length).some(({ text }) => text === kept.job.text);
  isDone ? finish({}) : cancel();
}

// The turns to show: those that are kept, and those under way.
export function shownTurns() {
  if (progress) return [...kept.turns.slice(0, progress.keep), ...progress.turns];
  const text = kept.job?.text;
  return text ? [...kept.turns, { kind: "message", text }] : kept.turns;
}

export const isStreaming = () => progress?.turns.at(-1)?.kind === "reply";

async function showPhoto(job, signal) {
  const photo = { ...(await openPhoto(job.file, signal)), id: job.since };
  signal.throwIfAborted();
  const turns = kept.turns.length ? [...kept.turns, { kind: "photo" }] : [];
  const action = chatModel() ? "reply" : setup.can.narrate && "story";
  const opening = action ? { action, style: job.style, model: job.model, since: Date.now() } : null;
  finish({ photo, turns, job: opening });
  resume();
}

async function takeStep(job, signal) {
  const onUpdate = (update) => {
    progress = { ...progress, ...update };
    const learned = progress.topics?.filter((topic) => !kept.topics.includes(topic));
    if (learned?.length && progress.turns[0]?.kind === "message") progress.turns[0].learned = learned;
    changed();
  };
  await step(...(job.action === "look" ? askingAgain() : [job, kept.turns]), onUpdate, signal);
  const said = (progress?.turns ?? []).filter(({ kind }) => kind !== "message");
  finish(outcome());
  if (job.action === "answer" && !setup.can.narrate) return announce("Noted.");
  if (!said.length) return notify("It can make out too little there to tell of.");
  announce(said.map(({ text, choices = [] }) => `${text} ${choices.join(", ")}`.trim()).join(" "));
}

// The last question goes to the model that answers, in place of one that only chatted back.
function askingAgain() {
  const { text } = kept.turns.at(-2);
  return [{ action: "reply", text, style: kept.style, model: "" }, kept.turns.slice(0, -2)];
}

function outcome() {
  const { profile, topics } = progress ?? {};
  return { turns: shownTurns(), ...(profile && { profile, topics }) };
}

function finish(changes) {
  running?.abort();
  progress = null;
  keep({ job: null, ...changes });
}
