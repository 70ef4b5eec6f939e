// The page's requests. The server keeps nothing, so any of them can simply be sent again.

import { $ } from "./dom.js";
import { kept } from "./store.js";

const BUSY = "The server is busy. Waiting for a turn…";
const LOST = "The connection is lost. Nothing is gone, and the page will go on by itself.";
const TURN_FIELDS = ["kind", "text", "style", "choices", "answer", "rejected"];

// What is served: {models, brief_answers, can, state, limits}.
export const setup = {};
export const chatModel = () => setup.models[kept.model];

class Unreachable extends Error {}

function lost() {
  throw new Unreachable(LOST);
}

export async function loadSetup() {
  const read = async () => (await request("setup")).json().catch(lost);
  Object.assign(setup, await patiently(read));
}

// Returns the photo as the models see it, which also suits formats that browsers lack.
export function openPhoto(file, signal) {
  return patiently(async () => {
    const response = await request("photo", { photo: file }, signal);
    const [width, height] = response.headers.get("photo-size").split("x").map(Number);
    return { file, preview: await response.blob().catch(lost), width, height };
  }, signal);
}

// Returns {profile, topics}. `profile` is a file or its content.
export async function editProfile(profile, edit = {}) {
  const fields = { profile: profile instanceof Blob ? profile : json(profile), edit: json(edit) };
  try {
    return await (await request("profile", fields)).json().catch(lost);
  } catch (error) {
    if (!(error instanceof Unreachable)) throw error;
    throw new Error("The server cannot be reached, so nothing was changed. Try again in a moment.");
  }
}

// Takes a step from `turns`. Each update has `turns`, which follow the first `keep` of those.
export function step({ action, text, box, style, model }, turns, onUpdate, signal) {
  const state = {
    ...setup.state,
    style,
    turns: turns.map((turn) => Object.fromEntries(TURN_FIELDS.map((name) => [name, turn[name]]))),
    profile: kept.profile ?? setup.state.profile,
  };
  const fields = { photo: kept.photo.file, step: json({ action, text, box, model, state }) };
  return patiently(async () => {
    const { body } = await request("step", fields, signal);
    for await (const update of lines(body)) {
      signal.throwIfAborted();
      if (update.error) throw new Error(update.error);
      if (update.done) return;
      onUpdate(update);
    }
    lost();
  }, signal);
}

function json(value) {
  return new Blob([JSON.stringify(value)]); // As a form's text, its line breaks would be changed.
}

async function request(route, files, signal) {
  const body = files && new FormData();
  Object.entries(files ?? {}).forEach(([name, file]) => body.append(name, file));
  const method = files ? "POST" : "GET";
  const response = await fetch(`talk/${route}`, { method, body, signal }).catch(lost);
  if (response.status === 429) throw new Unreachable(BUSY);
  if ([502, 503, 504].includes(response.status)) lost(); // A proxy's word for it.
  $("#connection").textContent = "";
  if (response.ok) return response;
  const { error } = await response.json().catch(() => ({}));
  throw new Error(error ?? `The server failed, with status ${response.status}. Try again.`);
}

async function* lines(body) {
  const reader = body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let chunk; !(chunk = await reader.read().catch(lost)).done; ) {
    const whole = (rest + chunk.value).split("\n");
    rest = whole.pop();
    yield* whole.map((line) => JSON.parse(line));
  }
}

async function patiently(attempt, signal) {
  signal?.addEventListener("abort", () => ($("#connection").textContent = ""));
  for (let wait = 400; ; wait = Math.min(2 * wait, 4000)) {
    try {
      return await attempt();
    } catch (error) {
      signal?.throwIfAborted();
      if (!(error instanceof Unreachable)) throw error;
      // Writing it again would have a screen reader repeat it.
      if ($("#connection").textContent !== error.message) $("#connection").textContent = error.message;
      await new Promise((resolve) => setTimeout(resolve, wait));
    }
  }
}
