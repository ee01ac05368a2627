export type Store = Pick<Storage, "getItem" | "setItem">;

/** A value that outlasts the page where there is a store, and lives in memory where that fails. */
export class Kept<Value> {
  #store: Store | null;

  constructor(
    store: Store | null,
    private readonly key: string,
    private value: Value,
  ) {
    this.#store = store;
  }

  /** Read anew each time, since another tab may have changed it. */
  get(): Value {
    try {
      this.value = JSON.parse(this.#store?.getItem(this.key) ?? "null") ?? this.value;
    } catch {
      // What is stored is damaged, and the next change replaces it.
    }
    return this.value;
  }

  change(changed: (value: Value) => Value): void {
    this.value = changed(this.get());
    try {
      this.#store?.setItem(this.key, JSON.stringify(this.value));
    } catch {
      this.#store = null;
    }
  }
}

/** Null in Node, and where the browser's settings forbid it. */
export function localStore(): Store | null {
  try {
    return typeof document === "undefined" ? null : localStorage;
  } catch {
    return null;
  }
}
