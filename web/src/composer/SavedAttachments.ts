import { Store } from "../lib/store";
import type { Attachment } from "./attachments";

function settled<T>(request: IDBRequest<T>): Promise<T> {
  return new Promise((resolve, reject) => {
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(request.error);
  });
}

let database: Promise<IDBDatabase> | undefined;

async function table(): Promise<IDBObjectStore> {
  if (!database) {
    const opening = indexedDB.open("hostler");
    opening.onupgradeneeded = () => opening.result.createObjectStore("attachments");
    database = settled(opening);
  }
  return (await database).transaction("attachments", "readwrite").objectStore("attachments");
}

type Change = (attachments: Attachment[]) => Attachment[];

/**
 * A draft's attachments. They are kept in IndexedDB, being too large for localStorage, and are
 * shared by this origin's tabs, as the draft's text is.
 */
export class SavedAttachments extends Store<Attachment[]> {
  private readonly tabs: BroadcastChannel;
  private latestSync = 0;

  constructor(private readonly name: string) {
    super([]);
    this.tabs = new BroadcastChannel(`attachments.${name}`);
    this.tabs.onmessage = () => void this.sync();
    void this.sync();
  }

  override update(change: Change): void {
    super.update(change);
    void this.sync(change);
  }

  /** Applies `change` to what is stored, which another tab may have changed, and shows the result. */
  private async sync(change?: Change): Promise<void> {
    const own = ++this.latestSync;
    try {
      const stored = await table();
      const found: Attachment[] = (await settled(stored.get(this.name))) ?? [];
      const all = change ? change(found) : found;
      if (change) {
        if (all.length > 0) stored.put(all, this.name);
        else stored.delete(this.name);
        stored.transaction.oncomplete = () => this.tabs.postMessage(null);
      }
      if (own === this.latestSync) this.set(all);
    } catch (error) {
      console.warn("The draft's attachments are only in memory:", error);
    }
  }
}
