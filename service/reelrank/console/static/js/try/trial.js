// What the visitor has tried so far. It lives in this page, and reaches the store only by saving.

const randomId = () => [...crypto.getRandomValues(new Uint32Array(4))].map((part) => part.toString(36)).join("");

export class Trial {
  userId = null;
  /** By item id, oldest first: {item_id, title, rating, eventId}. A click has no rating. */
  entries = new Map();
  /** Feature values for the request, as {user, context}. */
  overrides = {};
  #listeners = { user: [], entries: [] };

  on(topic, listener) {
    this.#listeners[topic].push(listener);
  }

  #announce(topic) {
    for (const listener of this.#listeners[topic]) listener();
  }

  become(userId) {
    this.userId = userId;
    // The same event id for another user would count as a duplicate.
    for (const entry of this.entries.values()) entry.eventId = randomId();
    this.#announce("user");
  }

  /** Giving the same feedback again takes it back. */
  toggle({ item_id, title }, rating) {
    const earlier = this.entries.get(item_id);
    this.entries.delete(item_id);
    if (!earlier || earlier.rating !== rating) this.entries.set(item_id, { item_id, title, rating, eventId: randomId() });
    this.#announce("entries");
  }

  clear() {
    this.entries.clear();
    this.#announce("entries");
  }

  /** The part of a request that says who asks. */
  visit() {
    const history = [...this.entries.values()].map(({ item_id, rating }) => ({ item_id, rating }));
    return { user_id: this.userId ?? undefined, history: history.length ? history : undefined, ...this.overrides };
  }

  /** With fixed ids, so that saving again after a lost reply counts nothing twice. */
  events() {
    return [...this.entries.values()].map(({ eventId, item_id, rating }) => ({
      event_id: eventId,
      user_id: this.userId,
      item_id,
      type: rating === undefined ? "click" : "rating",
      rating,
    }));
  }

  saved(events) {
    for (const { item_id, event_id } of events) {
      if (this.entries.get(item_id)?.eventId === event_id) this.entries.delete(item_id);
    }
    this.#announce("entries");
    this.#announce("user");
  }
}
