// Photos on their way to the station. Each stays on this device, through reloads, until the station has
// answered it. Sending one twice is safe, since the station knows a photo by its bytes.

import { address } from "./api.js";
import { refresh } from "./place.js";

const STALLED_MS = 30000;
const COUNTING_MS = 120000;
const LONGEST_PAUSE_MS = 15000;

/** Oldest first. Each has `source`, `freshCard`, `queued`, and then `sent` (a share), `problem` or `result`. */
export const uploads = [];

const changed = () => dispatchEvent(new Event("upload"));
const outcome = (request) => new Promise((resolve, reject) => Object.assign(request, { onsuccess: () => resolve(request.result), onerror: reject }));

const database = outcome(Object.assign(indexedDB.open("pestwatch"), {
  onupgradeneeded: ({ target }) => target.result.createObjectStore("uploads", { keyPath: "queued" }),
}));
// Where the browser keeps nothing, as in a private window, the photos wait in memory.
const kept = (work) => database.then((opened) => outcome(work(opened.transaction("uploads", "readwrite").objectStore("uploads")))).catch(() => null);

/** Resolves to the answer's status and body; status 0 if the link dropped or stalled. */
function send(upload) {
  const request = Object.assign(new XMLHttpRequest(), { responseType: "json" });
  let watchdog;
  const allow = (milliseconds) => {
    clearTimeout(watchdog);
    watchdog = setTimeout(() => request.abort(), milliseconds);
  };
  request.upload.onprogress = ({ loaded, total }) => {
    upload.sent = loaded / total;
    allow(loaded < total ? STALLED_MS : COUNTING_MS);
    changed();
  };
  const waited = Math.max(Math.round((Date.now() - upload.queued) / 1000), 0);
  request.open("POST", address("photos", { source: upload.source, fresh_card: upload.freshCard, waited_seconds: waited }));
  request.setRequestHeader("Content-Type", "application/octet-stream");
  request.send(upload.photo);
  allow(STALLED_MS);
  return new Promise((resolve) => {
    request.onloadend = () => {
      clearTimeout(watchdog);
      resolve([request.response || request.status >= 400 ? request.status : 0, request.response]);
    };
  });
}

export const isWaiting = (upload) => Boolean(upload.photo);

let isSending = false;
let pause = 500;
let timer;

/** In order, since a trap's second photo may be of its next card. */
async function sendAll() {
  if (isSending) return;
  isSending = true;
  clearTimeout(timer);
  for (let upload; (upload = uploads.find(isWaiting)); ) {
    const [status, body] = await send(upload);
    upload.sent = 0;
    if ([0, 401, 429].includes(status) || status >= 500) {
      upload.delay = body?.error ?? "No link to the station.";
      timer = setTimeout(sendAll, (pause = Math.min(2 * pause, LONGEST_PAUSE_MS)));
      break;
    }
    Object.assign(upload, status === 200 ? { result: body } : { problem: body?.error ?? `The photo was refused (${status}).` });
    pause = 500;
    discard(upload);
    refresh();
  }
  isSending = false;
  changed();
}

export function discard(upload) {
  upload.photo = null;
  kept((store) => store.delete(upload.queued));
  changed();
}

export async function queue(source, file, freshCard) {
  // Its bytes, since a phone may delete the camera's file.
  const upload = { source, freshCard, queued: Date.now(), photo: await file.arrayBuffer() };
  uploads.push(upload);
  changed();
  await kept((store) => store.put(upload));
  sendAll();
}

addEventListener("online", sendAll);
kept((store) => store.getAll()).then((left) => {
  uploads.unshift(...(left ?? []));
  sendAll();
});
