// The ways in for a photo: a file, a drop, a paste, the camera and the sample.

import { $, all, notify, takeFile } from "./dom.js";
import { start, stop } from "./jobs.js";
import { setup } from "./server.js";

const isPhone = matchMedia("(pointer: coarse)").matches; // Its own camera app is the better one.
const video = $("video");

export const hasCamera = isPhone || Boolean(navigator.mediaDevices);

async function show(file) {
  if (!file || !setup.limits) return;
  if (file.size > setup.limits.photo_bytes) return notify(setup.limits.photo_too_large);
  // A copy, since the file may change or go while the talk lasts.
  const content = await file.arrayBuffer().catch(() => null);
  if (!content) return notify("That file cannot be read. Choose a photo.");
  all("dialog").forEach((dialog) => dialog.close());
  stop();
  start({ action: "photo", file: new Blob([content]) });
}

async function openCamera() {
  try {
    video.srcObject = await navigator.mediaDevices.getUserMedia({ video: { width: 1920 } });
    $("#camera").showModal();
  } catch {
    notify("The camera cannot be used. Allow it in the browser, or choose a photo.");
  }
}

all(".choose-photo").forEach((button) => (button.onclick = () => $("#photo-file").click()));
all(".take-photo").forEach((button) => {
  button.onclick = isPhone ? () => $("#camera-file").click() : openCamera;
});
$("#photo-file").onchange = $("#camera-file").onchange = ({ target }) => show(takeFile(target));
$("#camera").onclose = () => video.srcObject.getTracks().forEach((track) => track.stop());
$("#shutter").onclick = async () => {
  if (!video.videoWidth) return;
  const canvas = new OffscreenCanvas(video.videoWidth, video.videoHeight);
  canvas.getContext("2d").drawImage(video, 0, 0);
  show(await canvas.convertToBlob({ type: "image/jpeg", quality: 0.92 }));
};
$("#sample").onclick = () =>
  fetch($("#sample img").src)
    .then((response) => response.blob())
    .then(show, () => notify("The server cannot be reached. Try again in a moment."));

// Text copied from a document comes with a picture of itself, and is meant as text.
document.onpaste = (event) => {
  const { files, types } = event.clipboardData;
  if (!files.length || (types.includes("text/plain") && types.includes("text/html"))) return;
  event.preventDefault();
  show(files[0]);
};
document.ondragover = (event) => {
  if (!event.dataTransfer.types.includes("Files")) return;
  event.preventDefault();
  document.body.classList.add("dropping");
};
document.ondragleave = (event) => event.relatedTarget || document.body.classList.remove("dropping");
document.ondrop = (event) => {
  document.body.classList.remove("dropping");
  if (!event.dataTransfer.files.length) return;
  event.preventDefault();
  show(event.dataTransfer.files[0]);
};
