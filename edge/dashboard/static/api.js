import { query } from "./place.js";

export class Refusal extends Error {
  /** Status 0: there was no answer. */
  constructor(status, message = "The station cannot be reached.") {
    super(message);
    this.status = status;
  }
}

export const address = (path, fields = {}) => `api/${path}?${query(fields)}`;

function unanswered() {
  throw new Refusal(0);
}

async function request(url, options = {}) {
  // Over a poor link, a request that hangs would stop every later one.
  const response = await fetch(url, { signal: AbortSignal.timeout(60000), ...options }).catch(unanswered);
  if (response.ok) return response;
  const body = await response.json().catch(() => ({ error: response.statusText }));
  throw new Refusal(response.status, body.error);
}

const json = (response) => (response.status === 204 ? null : response.json().catch(unanswered));

export const get = async (path, fields) => json(await request(address(path, fields)));

export const remove = async (path, fields) => json(await request(address(path, fields), { method: "DELETE" }));

export async function post(path, body) {
  const headers = { "Content-Type": "application/json" };
  return json(await request(address(path), { method: "POST", headers, body: JSON.stringify(body) }));
}

/** Through a script, since a plain link fails without a word. */
export async function download(url) {
  await request(address("session"), { signal: AbortSignal.timeout(15000) }); // the file itself may rightly take minutes
  const response = await request(url, { signal: null });
  const file = URL.createObjectURL(await response.blob().catch(unanswered));
  const name = response.headers.get("Content-Disposition").split('"')[1];
  Object.assign(document.createElement("a"), { href: file, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(file), 60000);
}

/** A `get` whose answer is null if it was asked again meanwhile. */
export function latestOnly() {
  let newest = 0;
  return async (path, fields) => {
    const asked = ++newest;
    const answer = await get(path, fields);
    return asked === newest ? answer : null;
  };
}
