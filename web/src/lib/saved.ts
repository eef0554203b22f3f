import { Store } from "./store";

const PREFIX = "hostler.";

/** A store that is kept in localStorage, and shared by this origin's tabs. */
class Saved<T> extends Store<T> {
  constructor(
    private readonly key: string,
    private readonly fallback: T,
  ) {
    super(fallback);
    this.reload();
  }

  reload(): void {
    try {
      const json = localStorage.getItem(this.key);
      super.set(json === null ? this.fallback : (JSON.parse(json) as T));
    } catch {
      // Unreadable storage leaves the value as it is.
    }
  }

  override set(value: T): void {
    super.set(value);
    try {
      const json = JSON.stringify(value);
      if (json === JSON.stringify(this.fallback)) localStorage.removeItem(this.key);
      else localStorage.setItem(this.key, json);
      unsaved.delete(this.key);
    } catch {
      unsaved.add(this.key);
    }
  }
}

const stores = new Map<string, Saved<unknown>>();
/** What storage refused, being full or turned off, and so is only in memory. */
const unsaved = new Set<string>();

addEventListener("storage", ({ key }) => {
  for (const [own, store] of stores) if (key === null || key === own) store.reload();
});
addEventListener("beforeunload", (event) => {
  if (unsaved.size > 0) event.preventDefault();
});

/** The same name always gives the same store. */
export function saved<T>(name: string, fallback: T): Store<T> {
  const key = PREFIX + name;
  const store = stores.get(key) ?? new Saved<unknown>(key, fallback);
  stores.set(key, store);
  return store as Store<T>;
}
