// Taking a photo with the device's camera.

import { $, createElement } from "./dom.js";

/** Resolve to a file, or to null if the user cancels. */
export async function capturePhoto() {
  const dialog = $("#camera");
  const video = dialog.querySelector("video");
  const constraints = { video: { width: 1920, facingMode: "environment" } };
  video.srcObject = await navigator.mediaDevices.getUserMedia(constraints).catch(() => {
    throw new Error("The camera is missing or not allowed. Choose a file instead.");
  });
  dialog.returnValue = "";
  dialog.showModal();
  await new Promise((resolve) => (dialog.onclose = resolve));
  const canvas = createElement("canvas", { width: video.videoWidth, height: video.videoHeight });
  canvas.getContext("2d").drawImage(video, 0, 0);
  for (const track of video.srcObject.getTracks()) track.stop();
  const blob = dialog.returnValue && (await new Promise((resolve) => canvas.toBlob(resolve, "image/jpeg", 0.92)));
  return blob ? new File([blob], "camera.jpg") : null;
}
