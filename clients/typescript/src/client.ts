import { randomId } from "./ids.js";
import type * as api from "./types.js";

const RETRIED = [429, 502, 503, 504];
const FIRST_PAUSE_MS = 50;

export interface CallOptions {
  /** For the whole call, with its retries. */
  timeoutMs?: number;
  /** Further attempts after a lost connection, a 429 or a 502 to 504. */
  retries?: number;
  /** A signed-in user's token, beside an event key. */
  token?: string;
  /** Lets the request outlive its page. */
  keepalive?: boolean;
}

export interface ClientOptions extends CallOptions {
  url: string;
  /** In a browser, only ever an event key. */
  key?: string;
}

export class ReelrankError extends Error {
  override name = "ReelrankError";

  constructor(
    message: string,
    /** 0 if no reply came in time. */
    readonly status: number,
    /** The part of the request that was refused, such as "events.3.type". */
    readonly field?: string,
    readonly retryAfterMs = 0,
  ) {
    super(message);
  }

  /** Whether the same call may succeed later. */
  get temporary(): boolean {
    return this.status === 0 || RETRIED.includes(this.status);
  }
}

async function refusal(reply: Response): Promise<ReelrankError> {
  // A proxy's error page is not JSON.
  const { detail = `status ${reply.status}`, field } = (await reply.json().catch(() => null)) ?? {};
  return new ReelrankError(detail, reply.status, field, 1000 * Number(reply.headers.get("Retry-After")) || 0);
}

async function attempt<Reply>(url: string, init: RequestInit): Promise<Reply> {
  let reply: Response;
  try {
    reply = await fetch(url, init);
    if (reply.ok) return await reply.json();
  } catch (error) {
    throw new ReelrankError(init.signal?.aborted ? "no reply in time" : `no reply: ${error}`, 0);
  }
  throw await refusal(reply);
}

/** The API's calls. It holds no state, so one serves all of a backend's users. */
export class Client {
  readonly url: string;
  readonly #options: ClientOptions;

  constructor(options: ClientOptions) {
    this.url = options.url.replace(/\/+$/, "");
    this.#options = options;
  }

  /** Any route. It is sent again after a failure, so it must be safe to repeat. */
  async call<Reply>(method: string, path: string, body?: unknown, options?: CallOptions): Promise<Reply> {
    const { key, token, keepalive, timeoutMs = 2000, retries = 2 } = { ...this.#options, ...options };
    const headers = new Headers(body === undefined ? {} : { "Content-Type": "application/json" });
    if (key) headers.set("X-API-Key", key);
    if (token) headers.set("X-User-Token", token);
    const deadline = performance.now() + timeoutMs;
    const init = {
      method,
      headers,
      keepalive,
      body: JSON.stringify(body),
      signal: AbortSignal.timeout(timeoutMs),
    };
    for (let tried = 0; ; tried++) {
      try {
        return await attempt<Reply>(this.url + path, init);
      } catch (error) {
        if (!(error instanceof ReelrankError && error.temporary) || tried >= retries) throw error;
        const pause = error.retryAfterMs + FIRST_PAUSE_MS * 2 ** tried * (0.5 + Math.random());
        if (performance.now() + pause >= deadline) throw error;
        await new Promise((resolve) => setTimeout(resolve, pause));
      }
    }
  }

  rank(request: api.RankRequest, options?: CallOptions): Promise<api.Ranking> {
    return this.call("POST", "/rank", request, options);
  }

  /** Several lists, with no item twice. */
  page(request: api.PageRequest, options?: CallOptions): Promise<api.Page> {
    return this.call("POST", "/page", request, options);
  }

  /** Events without an id are given one, so that a retry does not count them twice. */
  events(events: api.Event[], options?: CallOptions): Promise<api.Recorded> {
    const named = events.map((event) => ({ ...event, event_id: event.event_id ?? randomId() }));
    return this.call("POST", "/events", { events: named }, options);
  }

  /** Give a visitor's history to the user whom they have signed in as. */
  merge(userId: api.Id, visitorId: api.Id, options?: CallOptions): Promise<{ merged: number }> {
    return this.call("POST", `/users/${encodeURIComponent(userId)}/merge`, { from: visitorId }, options);
  }

  async items(ids: api.Id[], options?: CallOptions): Promise<{ items: api.Item[]; missing: string[] }> {
    if (!ids.length) return { items: [], missing: [] };
    const query = new URLSearchParams(ids.map((id) => ["ids", String(id)]));
    return this.call("GET", `/items?${query}`, undefined, options);
  }

  patchItems(items: api.ItemPatch[], options?: CallOptions): Promise<{ patched: number; created: number }> {
    return this.call("PATCH", "/items", { items }, options);
  }

  saveScenario(
    name: string,
    scenario: api.Scenario,
    options?: CallOptions,
  ): Promise<api.Scenario & { unmatched?: api.Unmatched[] }> {
    return this.call("PUT", `/scenarios/${encodeURIComponent(name)}`, scenario, options);
  }
}
