// What has been learned of the person, for them to read, edit, download, load and clear.

import { $, all, icon, make, takeFile } from "./dom.js";
import { editProfile, setup } from "./server.js";
import { keep, kept, onChange } from "./store.js";

const adding = $("#add-interest input");
const profile = () => kept.profile ?? setup.state.profile;
const report = (text) => ($("#interests-status").textContent = text);
let editing = Promise.resolve();
let drawn, replaced;

function draw() {
  $("#interest-count").textContent = kept.topics.length || "";
  if (drawn === kept.topics) return;
  drawn = kept.topics;
  // Rows that stay are left in place, so that a click or some typing in one is not lost.
  const rows = new Map(all("#topics li").map((row) => [row.dataset.topic, row]));
  const hadFocus = $("#topics").contains(document.activeElement);
  rows.forEach((row, topic) => drawn.includes(topic) || row.remove());
  drawn.forEach((topic, n) => {
    const [wanted, found] = [rows.get(topic) ?? newRow(topic), $("#topics").children[n]];
    if (wanted !== found) $("#topics").insertBefore(wanted, found ?? null);
  });
  if (hadFocus && !$("#topics").contains(document.activeElement)) adding.focus();
}

function newRow(topic) {
  const words = make("input", { value: topic, dir: "auto", ariaLabel: `Interest: ${topic}` });
  const forget = make("button", { className: "quiet", ariaLabel: `Forget ${topic}` }, icon("close"));
  const row = make("li", {}, words, forget);
  row.dataset.topic = topic;
  words.onchange = () => {
    const add = words.value.trim();
    if (row.isConnected) change(() => editProfile(profile(), { forget: topic, add }), "Changed.");
  };
  forget.onclick = () => change(() => editProfile(profile(), { forget: topic }), `Forgot ${topic}.`);
  return row;
}

// Edits go one at a time, each from the last one's result. Returns whether this one was made.
function change(edit, message) {
  editing = editing.then(async () => {
    try {
      // The job began with the profile as it was, and would undo the edit.
      if (kept.job) throw new Error("It is still answering. Try again when it has finished.");
      const before = { profile: kept.profile, topics: kept.topics };
      keep(await edit());
      replaced = before;
      $("#undo-profile").hidden = false;
      report(message);
      return true;
    } catch (error) {
      report(error.message);
      return false;
    }
  });
  return editing;
}

$("#open-interests").onclick = () => {
  report("");
  $("#undo-profile").hidden = true;
  $("#interests").showModal();
};
$("#add-interest").onsubmit = async (event) => {
  event.preventDefault();
  const add = adding.value;
  const isAdded = await change(() => editProfile(profile(), { add }), `Added ${add}.`);
  if (isAdded && adding.value === add) adding.value = "";
};
$("#clear-profile").onclick = () => change(() => ({ profile: null, topics: [] }), "Cleared.");
$("#undo-profile").onclick = () => change(() => replaced, "Undone.");
$("#load-profile").onclick = () => $("#profile-file").click();
$("#profile-file").onchange = ({ target }) => {
  const file = takeFile(target);
  if (!file) return;
  if (file.size > setup.limits.profile_bytes) return report(setup.limits.profile_too_large);
  change(() => editProfile(file), `Loaded ${file.name}, in place of what was here.`);
};
$("#download-profile").onclick = () => {
  const file = new Blob([`${JSON.stringify(profile(), null, 1)}\n`], { type: "application/json" });
  const link = make("a", { href: URL.createObjectURL(file), download: "profile.json" });
  link.click();
  URL.revokeObjectURL(link.href);
};
onChange(draw);
