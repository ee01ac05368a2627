// The one way to the server. A call is {method, path, body, scope}; the same object makes the curl command.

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

async function attempt({ method, path, body }, key, signal) {
  try {
    const reply = await fetch(address(path), {
      method: method ?? (body ? "POST" : "GET"),
      headers: { ...(body && { "Content-Type": "application/json" }), ...(key && { Authorization: `Bearer ${key}` }) },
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

export async function send(call, signal) {
  const scope = call.scope ?? "read";
  for (;;) {
    const key = keyFor(scope);
    const { status, content } = await attempt(call, key, signal);
    if (status === 200) return content;
    if (status !== 401 && status !== 403) throw new ApiError(content.detail ?? `The server answered ${status}.`, status);
    const enteredMeanwhile = keyFor(scope) && keyFor(scope) !== key;
    if (!enteredMeanwhile && !(await askForKey(scope))) throw new ApiError(`This needs a ${scope} key.`, 401);
  }
}

/** For `.catch`: "not found" becomes null. */
export function orMissing(error) {
  if (error.status === 404) return null;
  throw error;
}
