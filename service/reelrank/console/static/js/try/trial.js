// What the visitor has tried so far. It lives in this page, and reaches the store only by saving.

const randomId = () => [...crypto.getRandomValues(new Uint32Array(4))].map((part) => part.toString(36)).join("");
const keyOf = (item_id, type) => JSON.stringify([item_id, type]);

export class Trial {
  userId = null;
  /** The type of event that the controls beside the items give. */
  type;
  /** Values for the request, as {user, context, timestamp}. */
  overrides = {};
  // Oldest first: {item_id, title, type, rating, context, eventId}.
  #entries = new Map();
  // The user's stored events by item id, oldest first.
  #stored = new Map();
  // "entries" and "user" change the ranking, "controls" only what stands beside an item. "resume" follows a visit to another view.
  #listeners = { user: [], entries: [], controls: [], resume: [] };

  constructor(type) {
    this.type = type;
  }

  on(topic, listener) {
    this.#listeners[topic].push(listener);
  }

  #announce(...topics) {
    for (const listener of topics.flatMap((topic) => this.#listeners[topic])) listener();
  }

  get entries() {
    return [...this.#entries.values()];
  }

  entry(item_id, type) {
    return this.#entries.get(keyOf(item_id, type));
  }

  stored(item_id) {
    return this.#stored.get(item_id) ?? [];
  }

  storedRating(item_id) {
    return this.stored(item_id).findLast((past) => past.type === "rating")?.rating;
  }

  #isStored({ item_id, type, rating }) {
    return type === "rating" && rating === this.storedRating(item_id);
  }

  giveAs(type) {
    this.type = type;
    this.#announce("controls");
  }

  become(userId) {
    this.userId = userId;
    this.#stored = new Map();
    // The same event id for another user would count as a duplicate.
    for (const entry of this.entries) entry.eventId = randomId();
    this.#announce("user", "controls");
  }

  /** Take in the user's stored history. A rating that it already holds is not given a second time. */
  remember(history) {
    this.#stored = Map.groupBy(history, (past) => past.item_id);
    const repeated = this.entries.filter((entry) => this.#isStored(entry));
    for (const { item_id, type } of repeated) this.#entries.delete(keyOf(item_id, type));
    this.#announce(...(repeated.length ? ["entries"] : []), "controls");
  }

  /** Giving the same feedback again takes it back. */
  toggle({ item_id, title }, type, rating) {
    const [key, earlier] = [keyOf(item_id, type), this.entry(item_id, type)];
    const entry = { item_id, title, type, rating, context: this.overrides.context, eventId: randomId() };
    this.#entries.delete(key);
    if (!(earlier && earlier.rating === rating) && !this.#isStored(entry)) this.#entries.set(key, entry);
    this.#announce("entries", "controls");
  }

  clear() {
    this.#entries.clear();
    this.#announce("entries", "controls");
  }

  resume() {
    this.#announce("resume", "user");
  }

  /** The part of a request that says who asks. */
  visit() {
    const history = this.entries.filter(({ type }) => type !== "impression")
      .map(({ item_id, type, rating }) => (type === "rating" ? { item_id, rating } : { item_id, type }));
    return { user_id: this.userId ?? undefined, history: history.length ? history : undefined, ...this.overrides };
  }

  /** With fixed ids, so that saving again after a lost reply counts nothing twice. */
  events() {
    return this.entries.map(({ eventId, item_id, type, rating, context }) =>
      ({ event_id: eventId, user_id: this.userId, item_id, type, rating, context }));
  }

  saved(events) {
    for (const event of events) {
      const { item_id, type, event_id, user_id } = event;
      if (this.entry(item_id, type)?.eventId === event_id) this.#entries.delete(keyOf(item_id, type));
      if (user_id === this.userId) this.#stored.set(item_id, [...this.stored(item_id), event]);
    }
    this.#announce("user", "controls");
  }
}
