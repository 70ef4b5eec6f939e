// All that is known of a visitor. It lives in IndexedDB, and tabs of one browser share it.

import { notify } from "./dom.js";

export const kept = {
  photo: null, // {id, file, preview, width, height}. Boxes are in the file's upright pixels.
  turns: [], // As in Conversation.state(), and a story also has its `sentences` and `focus`.
  profile: null,
  topics: [],
  style: null,
  model: null, // "" is the narrative model alone.
  draft: "",
  ownAnswer: "", // Half-typed, under a question.
  job: null, // What has been asked for and not yet answered. A reload asks again.
};

const NOT_SHARED = ["draft", "ownAnswer", "job"];
const tabs = new BroadcastChannel("imagechat");
const listeners = [];
let database;

export const onChange = (listener) => listeners.push(listener);
export const changed = () => listeners.forEach((listener) => listener());

// Makes the changes, and stores them all or none.
export function keep(changes) {
  Object.assign(kept, changes);
  const entries = Object.entries(changes);
  try {
    const transaction = database.transaction("kept", "readwrite");
    entries.forEach(([name, value]) => transaction.objectStore("kept").put(value, name));
    transaction.onabort = cannotStore;
    transaction.commit();
  } catch {
    if (database) cannotStore();
  }
  const shared = entries.filter(([name]) => !NOT_SHARED.includes(name));
  if (shared.length) tabs.postMessage(Object.fromEntries(shared));
  changed();
}

// `beforeAdopting` is shown another tab's changes first.
export async function restore(beforeAdopting) {
  try {
    const opening = indexedDB.open("imagechat", 1);
    opening.onupgradeneeded = () => opening.result.createObjectStore("kept");
    database = await result(opening);
    const store = database.transaction("kept").objectStore("kept");
    const [names, values] = await Promise.all([store.getAllKeys(), store.getAll()].map(result));
    names.forEach((name, n) => (kept[name] = values[n]));
  } catch {
    cannotStore();
  }
  tabs.onmessage = ({ data }) => {
    beforeAdopting(data);
    Object.assign(kept, data);
    changed();
  };
}

function result(request) {
  return new Promise((resolve, reject) => {
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(request.error);
  });
}

function cannotStore() {
  notify("This browser's storage is full or switched off, so a reload will lose the talk.");
}
