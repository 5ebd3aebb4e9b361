export class Refusal extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export function address(path, query = {}) {
  const given = Object.entries(query).filter(([, value]) => value !== null && value !== undefined);
  return `api/${path}?${new URLSearchParams(given)}`;
}

export async function request(url, options = {}) {
  const response = await fetch(url, options).catch(() => {
    throw new Refusal(0, "The station cannot be reached.");
  });
  if (response.ok) return response;
  const body = await response.json().catch(() => ({ error: response.statusText }));
  throw new Refusal(response.status, body.error);
}

// Over a poor link, a request that hangs would stop every later refresh.
export const patience = () => ({ signal: AbortSignal.timeout(60000) });

export const get = async (path, query) => (await request(address(path, query), patience())).json();

export async function post(path, body) {
  const headers = { "Content-Type": "application/json" };
  return (await request(address(path), { method: "POST", headers, body: JSON.stringify(body) })).json();
}
