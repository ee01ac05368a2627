import type { CallOptions, Client, ReelrankError } from "./client.js";
import { randomId, subjectOf } from "./ids.js";
import { Kept, localStore, type Store } from "./kept.js";
import { Queue, type Waiting } from "./queue.js";
import { whenSeen } from "./seen.js";
import type * as api from "./types.js";

const HISTORY_LENGTH = 50;

export interface ShopperOptions {
  /** Keeps the visitor's id, history and unsent events. By default `localStorage`; null keeps them in memory. */
  store?: Store | null;
  /** Told of each event that the server will never take. By default it goes to the console. */
  onRefused?: (event: api.Event, error: ReelrankError) => void;
}

export type OwnEvent = Omit<api.Event, "user_id">;
export type Placement = Required<Pick<api.Event, "item_id" | "position" | "request_id">>;

interface Visitor {
  id: string;
  /** A page may not read a visitor's history from the server, so it sends its own copy with each request. */
  history: { event_id: string; entry: api.HistoryEntry }[];
}

const newVisitor = (): Visitor => ({ id: `visitor-${randomId()}`, history: [] });

/** The one person in front of a browser: their lists, their events, and their signing in. */
export class Shopper {
  readonly #client: Client;
  readonly #visitor: Kept<Visitor>;
  readonly #queue: Queue;
  #user?: { id: string; token: string };

  constructor(client: Client, options: ShopperOptions = {}) {
    const { store = localStore(), onRefused = (_, error) => console.warn("reelrank:", error.message) } =
      options;
    this.#client = client;
    this.#visitor = new Kept(store, `reelrank:visitor:${client.url}`, newVisitor());
    this.#visitor.change((visitor) => visitor);
    this.#queue = new Queue(
      client,
      new Kept<Waiting[]>(store, `reelrank:events:${client.url}`, []),
      () =>
        new Map([
          [this.visitorId, undefined],
          ...(this.#user ? [[this.#user.id, this.#user.token] as const] : []),
        ]),
      (event, error) => {
        this.#changeHistory((history) => history.filter(({ event_id }) => event_id !== event.event_id));
        onRefused(event, error);
      },
    );
    this.#queue.schedule();
    if (typeof document !== "undefined") {
      // A phone's browser may close a hidden page without another word.
      document.addEventListener("visibilitychange", () => document.hidden && this.flush());
    }
  }

  get visitorId(): string {
    return this.#visitor.get().id;
  }

  /** Undefined unless they are signed in. */
  get userId(): string | undefined {
    return this.#user?.id;
  }

  #changeHistory(changed: (history: Visitor["history"]) => Visitor["history"]): void {
    this.#visitor.change(({ id, history }) => ({ id, history: changed(history).slice(-HISTORY_LENGTH) }));
  }

  #visit(): api.Visit {
    return this.#user
      ? { user_id: this.#user.id }
      : { history: this.#visitor.get().history.map(({ entry }) => entry) };
  }

  rank(list: api.PublicList, options?: CallOptions): Promise<api.Ranking> {
    return this.#client.rank({ ...list, ...this.#visit() }, { token: this.#user?.token, ...options });
  }

  page(shelves: api.PublicList[], options?: CallOptions): Promise<api.Page> {
    return this.#client.page({ shelves, ...this.#visit() }, { token: this.#user?.token, ...options });
  }

  /** It is sent within a second, or as the page closes, or by the next page. */
  track(event: OwnEvent): void {
    const { item_id, type, rating } = event;
    const event_id = String(event.event_id ?? randomId());
    if (!this.#user && type !== "impression") {
      this.#changeHistory((history) => [...history, { event_id, entry: { item_id, type, rating } }]);
    }
    this.#queue.add({ ...event, event_id, user_id: this.userId ?? this.visitorId });
  }

  /** Report an impression once the element has really been in view. Returns a way to stop watching. */
  watch(element: Element, placement: Placement): () => void {
    return whenSeen(element, () => this.track({ ...placement, type: "impression" }));
  }

  /** Send what is waiting. What fails is tried again later. */
  flush(): Promise<void> {
    return this.#queue.flush();
  }

  /**
   * Call it on every page, with a token from your backend. What they did as a visitor becomes the user's.
   * If that fails they are signed in all the same, and the next call tries again.
   */
  async signIn(token: string): Promise<void> {
    const user = { id: subjectOf(token), token };
    const visitor = this.#visitor.get();
    this.#user = user;
    this.#queue.schedule();
    if (!visitor.history.length) return;
    await this.flush();
    await this.#client.merge(user.id, visitor.id, { token });
    if (!this.#queue.of(visitor.id).length) this.#visitor.change(newVisitor);
  }

  /** Whoever uses the browser next starts afresh. */
  async signOut(): Promise<void> {
    const [user, visitorId, sent] = [this.#user, this.visitorId, this.flush()];
    if (!user) return sent;
    this.#user = undefined;
    this.#visitor.change(newVisitor);
    await sent;
    this.#queue.remove([...this.#queue.of(user.id), ...this.#queue.of(visitorId)]);
  }
}
