// The one way to the server. A call is {method, path, body, headers, scope}; the same object makes the curl command.

import { askForKey } from "./key-prompt.js";
import { keyFor } from "./keys.js";

// From this file's address, so that the console also works under a proxy's path prefix.
const ROOT = new URL("../../", import.meta.url);
const PATIENCE_MS = 30_000;

export class ApiError extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

export const address = (path) => new URL(path, ROOT).href;

/** A template tag that percent-encodes its values: path`items/${id}/similar`. */
export const path = (parts, ...values) =>
  String.raw(parts, ...values.map((value) => encodeURIComponent(String(value).toWellFormed())));

async function attempt({ method, path, body, headers }, key, signal) {
  try {
    const reply = await fetch(address(path), {
      method: method ?? (body ? "POST" : "GET"),
      headers: { ...headers, ...(body && { "Content-Type": "application/json" }), ...(key && { Authorization: `Bearer ${key}` }) },
      body: body && JSON.stringify(body),
      cache: "no-store",
      signal: AbortSignal.any([AbortSignal.timeout(PATIENCE_MS), ...(signal ? [signal] : [])]),
    });
    const isJson = reply.headers.get("Content-Type")?.includes("json");
    return { status: reply.status, content: await (isJson ? reply.json() : reply.text()) };
  } catch {
    signal?.throwIfAborted();
    throw new ApiError("The server does not answer.");
  }
}

const failure = ({ status, content }) => new ApiError(content.detail ?? `The server answered ${status}.`, status);

// What each key may do, and a missing key too. The server is asked first, so that Health counts no refusal for a prompt.
const scopesByKey = new Map();

async function askScopes(key) {
  try {
    const reply = await attempt({ path: "access" }, key);
    if (reply.status !== 200) throw failure(reply);
    return reply.content.scopes;
  } catch (error) {
    scopesByKey.delete(key);
    if (error.status === 401) return [];
    throw error;
  }
}

export async function allows(key, scope) {
  if (!scopesByKey.has(key)) scopesByKey.set(key, askScopes(key));
  return (await scopesByKey.get(key)).includes(scope);
}

async function keyWith(scope) {
  for (;;) {
    const key = keyFor(scope);
    if (await allows(key, scope)) return key;
    const enteredMeanwhile = keyFor(scope) && keyFor(scope) !== key;
    if (!enteredMeanwhile && !(await askForKey(scope))) throw new ApiError(`This needs a ${scope} key.`, 401);
  }
}

export async function send(call, signal) {
  const scope = call.scope ?? "read";
  for (;;) {
    const key = await keyWith(scope);
    const reply = await attempt(call, key, signal);
    if (reply.status === 200) return reply.content;
    if (reply.status !== 401 && reply.status !== 403) throw failure(reply);
    // The server may have started again with other keys.
    scopesByKey.delete(key);
    if (await allows(key, scope)) throw failure(reply);
  }
}

/** For `.catch`: "not found" becomes null. */
export function orMissing(error) {
  if (error.status === 404) return null;
  throw error;
}
