import { api, data, failureOf, on } from "../api/client";
import { follow } from "../api/stream";
import type { EventOf, Failure, SessionEvent } from "../api/types";
import { Store } from "../lib/store";
import { isVisible } from "../state/connection";
import { append, countWithin, insert, type Placed } from "./entries";

/** The weight that is kept while the reader follows the end, and the most that is ever kept. */
const FOLLOWING_WEIGHT = 160_000;
const MOST_WEIGHT = 800_000;
const DRAW_EVERY_MS = 50;
/** Few enough to draw in one go, and more than a screenful. */
const PAGE_EVENTS = 80;
const RETRY_MS = 1000;

/** The part of a transcript that the page holds. */
export interface Window {
  entries: Placed[];
  hasEarlier: boolean;
  /** The window is full and the reader is not at its end, so the stream is closed. */
  isPaused: boolean;
  /** Later events are still to be read, so reaching the last row is not reaching the end. */
  hasLater: boolean;
}

export type Standing = { [Kind in "plan" | "usage" | "commands" | "options"]?: EventOf<Kind> };

/** A bounded window on one session's events, which can slide either way. */
export class Feed {
  readonly window = new Store<Window | null>(null);
  readonly failure = new Store<Failure | null>(null);
  readonly standing = new Store<Standing>({});
  /** Rises with each event that changes the session's turns, runs or files. */
  readonly revision = new Store(0);
  /** Set by the view. While it is false, nothing that the reader may be looking at is dropped. */
  isFollowing = true;

  private entries: Placed[] = [];
  /** The window holds the events after the cursor `start`, up to `end`. */
  private start = 0;
  private end = 0;
  private isPaused = false;
  /** The `end` from which a paused window last read on. */
  private resumedAt: number | null = null;
  private isLoaded = false;
  private isOpen = false;
  private isReadingEarlier = false;
  private stream: AbortController | null = null;
  private drawing: ReturnType<typeof setTimeout> | undefined;

  constructor(private readonly id: string) {}

  /** Reads and follows until the returned function is called. */
  open(): () => void {
    this.isOpen = true;
    void this.readTail();
    // A hidden tab gives up its connection, since a browser allows only six.
    const unsubscribe = isVisible.subscribe(() => this.reconnect());
    return () => {
      this.isOpen = false;
      unsubscribe();
      this.reconnect();
    };
  }

  /** Brings the reader back to the end. */
  async follow(): Promise<void> {
    if (this.isPaused || this.resumedAt !== null) return this.readTail();
    this.isFollowing = true;
    this.keepLast(FOLLOWING_WEIGHT);
    if (this.isLoaded) this.draw();
  }

  private async readTail(): Promise<void> {
    this.isLoaded = false;
    this.reconnect();
    while (this.isOpen && !this.isLoaded) {
      try {
        const page = await this.page();
        if (this.isLoaded) return;
        [this.entries, this.start, this.end] = [page.entries, page.start, page.end];
        [this.isLoaded, this.isPaused, this.isFollowing] = [true, false, true];
        this.resumedAt = null;
        this.failure.set(null);
        this.draw();
        this.reconnect();
        // It scans the whole transcript, so it waits until the tail is on the screen.
        requestAnimationFrame(() => setTimeout(() => this.readStanding()));
      } catch (error) {
        this.failure.set(failureOf(error));
        await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
      }
    }
  }

  async readEarlier(): Promise<void> {
    const before = this.start;
    if (before === 0 || this.isReadingEarlier) return;
    this.isReadingEarlier = true;
    const page = await this.page(before).finally(() => {
      this.isReadingEarlier = false;
    });
    if (before !== this.start) return;
    for (const entry of this.entries) insert(page.entries, entry);
    [this.entries, this.start] = [page.entries, page.start];
    const last = this.entries[countWithin(this.entries, MOST_WEIGHT)];
    if (last) {
      this.end = last.place - 1;
      this.entries = this.entries.filter(({ seq }) => seq <= this.end);
      this.pause();
    }
    this.draw();
  }

  /** Makes room at the start of a full window, and reads on. */
  readLater(): void {
    if (!this.isPaused || !this.isLoaded) return;
    this.keepLast(FOLLOWING_WEIGHT);
    this.isPaused = false;
    this.isFollowing = false;
    this.resumedAt = this.end;
    this.draw();
    this.reconnect();
  }

  private async page(before?: number) {
    const params = { path: { id: this.id }, query: { before, limit: PAGE_EVENTS } };
    const { items, next } = await data(api.GET("/v1/sessions/{id}/tail", { params }));
    const entries: Placed[] = [];
    for (const event of items) append(entries, event);
    return { entries, start: next ?? 0, end: items.at(-1)?.seq ?? 0 };
  }

  private async readStanding(): Promise<void> {
    const events = await data(api.GET("/v1/sessions/{id}/standing", on(this.id))).catch(() => []);
    for (const event of events) this.noteStanding(event);
  }

  private noteStanding(event: SessionEvent): void {
    const { kind } = event;
    if (kind !== "plan" && kind !== "usage" && kind !== "commands" && kind !== "options") return;
    this.standing.update((all) =>
      event.seq > (all[kind]?.seq ?? 0) ? { ...all, [kind]: event } : all,
    );
  }

  private reconnect(): void {
    this.stream?.abort();
    this.stream = null;
    if (!this.isOpen || !this.isLoaded || this.isPaused || !isVisible.get()) return;
    this.stream = new AbortController();
    void follow<SessionEvent>({
      url: () => `/v1/sessions/${this.id}/events?after=${this.end}`,
      signal: this.stream.signal,
      onMessages: (events) => this.receive(events),
    });
  }

  private receive(events: SessionEvent[]): void {
    for (const event of events) {
      this.end = event.seq;
      append(this.entries, event);
      this.noteStanding(event);
      if (/^(turn_|run_|checkpoint|rewound)/.test(event.kind)) this.revision.update((n) => n + 1);
    }
    if (this.isFollowing) this.keepLast(FOLLOWING_WEIGHT);
    else if (countWithin(this.entries, MOST_WEIGHT) < this.entries.length) this.pause();
    this.drawing ??= setTimeout(() => this.draw(), DRAW_EVERY_MS);
  }

  private keepLast(weight: number): void {
    const count = countWithin(this.entries.toReversed(), weight);
    const first = count < this.entries.length ? this.entries.at(-count) : undefined;
    if (!first) return;
    this.start = Math.max(this.start, first.place - 1);
    // A call that began earlier and changed since stays: no earlier page would have it.
    this.entries = this.entries.filter(({ seq }) => seq > this.start);
  }

  private pause(): void {
    this.isPaused = true;
    this.reconnect();
  }

  private draw(): void {
    clearTimeout(this.drawing);
    this.drawing = undefined;
    const { entries, isPaused } = this;
    const [hasEarlier, hasLater] = [this.start > 0, isPaused || this.end === this.resumedAt];
    this.window.set({ entries: [...entries], hasEarlier, hasLater, isPaused });
  }
}
