// The photo: the regions that a story lights, and pointing at a part of it.

import { $, announce, make } from "./dom.js";
import { shownTurns, start } from "./jobs.js";
import { setup } from "./server.js";
import { kept, onChange } from "./store.js";

const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const KEY_STEP = 0.05;
const CLICK_PIXELS = 6; // A shorter drag is a click.
const pointer = $("#pointer");
const clamp = (share) => Math.min(Math.max(share, 0), 1);
let shownId, lastJob, lit, dragged;
let spot = [0.5, 0.5];

// Lights a sentence and its region, or with no arguments nothing.
export function light(sentence, element) {
  lit?.element.classList.remove("lit");
  lit = sentence && { sentence, element };
  element?.classList.add("lit");
  draw();
}

function draw() {
  const { photo, job } = kept;
  if (!photo) return;
  const isNewJob = job && job !== lastJob;
  lastJob = job;
  if (lit && (isNewJob || !lit.element.isConnected)) return light();
  if (photo.id !== shownId) {
    shownId = photo.id;
    URL.revokeObjectURL($("#photo").src);
    $("#photo").src = URL.createObjectURL(photo.preview);
    $("#frame").style.setProperty("--shape", photo.width / photo.height);
  }
  const story = shownTurns().findLast(({ kind }) => kind === "story" || kind === "photo");
  place($("#focus"), !lit && story?.focus);
  place($("#spotlight"), lit?.sentence.box);
  place($("#selection"), dragged?.box ?? job?.box);
  pointer.hidden = !setup.can.name_regions;
  $("#frame").classList.toggle("reading", ["story", "answer", "region"].includes(job?.action));
  $("#caption").replaceChildren(caption(story));
}

function caption(story) {
  if (lit) {
    const { question, answer, box } = lit.sentence;
    const { width, height } = kept.photo;
    const where = whereabouts([(box[0] + box[2]) / 2 / width, (box[1] + box[3]) / 2 / height]);
    const unseen = make("span", { className: "unseen" }, `${where}. `);
    return make("span", {}, unseen, `${question} `, make("b", {}, answer));
  }
  if (pointer.matches(":focus-visible")) return $("#pointer-keys").textContent;
  if (story?.focus) return "The dashed frame marks what the story is about.";
  if (story?.sentences) return "Point at a sentence to light its part of the photo.";
  return pointer.hidden ? "" : "Click or drag on the photo to hear about that part.";
}

function whereabouts([x, y]) {
  const third = (share) => Math.min(Math.floor(3 * share), 2);
  const [row, column] = [["Top", "Middle", "Bottom"][third(y)], [" left", "", " right"][third(x)]];
  return row + column;
}

function place(element, box) {
  element.hidden = !box;
  if (!box) return;
  const { width, height } = kept.photo;
  const inset = [box[1] / height, 1 - box[2] / width, 1 - box[3] / height, box[0] / width];
  element.style.inset = inset.map((share) => `${100 * share}%`).join(" ");
}

// Returns the box, in the photo's pixels, between two corners that are shares of its sides.
function between([ax, ay], [bx, by]) {
  const { width, height } = kept.photo;
  const [xs, ys] = [[ax * width, bx * width], [ay * height, by * height]];
  return [Math.min(...xs), Math.min(...ys), Math.max(...xs), Math.max(...ys)].map(Math.round);
}

function under({ clientX, clientY }) {
  const { left, top, width, height } = pointer.getBoundingClientRect();
  return [clamp((clientX - left) / width), clamp((clientY - top) / height)];
}

function boxUpTo(event) {
  const { clientX, clientY } = dragged.first;
  const isClick = Math.hypot(event.clientX - clientX, event.clientY - clientY) < CLICK_PIXELS;
  return between(under(dragged.first), under(isClick ? dragged.first : event));
}

pointer.onpointerdown = (event) => {
  if (kept.job || event.button) return;
  pointer.setPointerCapture(event.pointerId);
  dragged = { first: event };
};
pointer.onpointermove = (event) => {
  if (!dragged) return;
  dragged.box = boxUpTo(event);
  draw();
};
pointer.onpointerup = (event) => dragged && start({ action: "region", box: boxUpTo(event) });
pointer.onlostpointercapture = () => ((dragged = null), draw());
pointer.onfocus = pointer.onblur = draw;
pointer.onkeydown = (event) => {
  const move = ARROWS[event.key];
  if (move) {
    spot = spot.map((share, axis) => clamp(share + KEY_STEP * move[axis]));
    const [x, y] = spot.map((share) => `${Math.round(100 * share)}%`);
    pointer.style.setProperty("--x", x);
    pointer.style.setProperty("--y", y);
    announce(`${whereabouts(spot)}: ${x} across, ${y} down`);
  } else if (["Enter", " "].includes(event.key)) {
    start({ action: "region", box: between(spot, spot) });
  } else return;
  event.preventDefault();
};

// The mat around the photo takes a little of its mean colour.
$("#photo").onload = () => {
  const canvas = new OffscreenCanvas(1, 1).getContext("2d");
  canvas.imageSmoothingQuality = "high";
  canvas.drawImage($("#photo"), 0, 0, 1, 1);
  $("#stage").style.setProperty("--tone", `rgb(${canvas.getImageData(0, 0, 1, 1).data.slice(0, 3)})`);
};
onChange(draw);
