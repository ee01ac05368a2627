import { type Client, ReelrankError } from "./client.js";
import type { Kept } from "./kept.js";
import type { Event } from "./types.js";

// A closing page may have 64 KiB under way.
const BATCH = 50;
const MOST_WAITING = 1000;
const WAIT_MS = 1000;
const LONGEST_WAIT_MS = 60_000;
// The server's clock is better than a device's, unless the event is this late.
const LATE_MS = 60_000;

export interface Waiting {
  event: Event & { event_id: string; user_id: string };
  at: number;
}

/** Whose events can be sent now, each with their token if they need one. */
export type Senders = () => Map<string, string | undefined>;

/** Sends events in batches. Each stays in the store until the server has it, so the next page can take over. */
export class Queue {
  #timer?: ReturnType<typeof setTimeout>;
  #wait = WAIT_MS;

  constructor(
    private readonly client: Client,
    private readonly waiting: Kept<Waiting[]>,
    private readonly senders: Senders,
    private readonly onRefused: (event: Event, error: ReelrankError) => void,
  ) {}

  add(event: Waiting["event"]): void {
    this.waiting.change((all) => [...all, { event, at: Date.now() }].slice(-MOST_WAITING));
    this.schedule();
  }

  of(userId: string): Waiting[] {
    return this.waiting.get().filter(({ event }) => event.user_id === userId);
  }

  schedule(): void {
    if ([...this.senders().keys()].some((userId) => this.of(userId).length)) {
      this.#timer ??= setTimeout(() => this.flush(), this.#wait);
    }
  }

  /** Every request begins at once, since a closing page has no later. */
  async flush(): Promise<void> {
    this.stop();
    const sent: Promise<boolean>[] = [];
    for (const [userId, token] of this.senders()) {
      const own = this.of(userId);
      for (let start = 0; start < own.length; start += BATCH) {
        sent.push(this.#send(own.slice(start, start + BATCH), token));
      }
    }
    const isDone = (await Promise.all(sent)).every(Boolean);
    this.#wait = isDone ? WAIT_MS : Math.min(2 * this.#wait, LONGEST_WAIT_MS);
    this.schedule();
  }

  stop(): void {
    clearTimeout(this.#timer);
    this.#timer = undefined;
  }

  remove(done: Waiting[]): void {
    const ids = new Set(done.map(({ event }) => event.event_id));
    this.waiting.change((all) => all.filter(({ event }) => !ids.has(event.event_id)));
  }

  async #send(batch: Waiting[], token?: string): Promise<boolean> {
    const events = batch.map(({ event, at }) =>
      Date.now() - at > LATE_MS ? { timestamp: at, ...event } : event,
    );
    try {
      await this.client.events(events, { token, keepalive: true });
    } catch (error) {
      // After a 401 they wait for a fresh token.
      if (!(error instanceof ReelrankError) || error.temporary || [401, 500].includes(error.status))
        return false;
      // One bad event refuses its whole batch.
      const bad = batch[Number(error.field?.match(/^events\.(\d+)/)?.[1])];
      const refused = bad ? [bad] : batch;
      this.remove(refused);
      for (const { event } of refused) this.onRefused(event, error);
      const rest = batch.filter((one) => !refused.includes(one));
      return !rest.length || this.#send(rest, token);
    }
    this.remove(batch);
    return true;
  }
}
