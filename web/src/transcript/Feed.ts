import { api, data, failureOf, on } from "../api/client";
import { follow } from "../api/stream";
import type { EventOf, Failure, SessionEvent } from "../api/types";
import { Store } from "../lib/store";
import { isVisible } from "../state/connection";
import { append, countWithin, insert, type Placed } from "./entries";
import { readMissingCalls } from "./missingCalls";

/** Limits on the window, in units of `weightOf`: while the reader follows the end, and otherwise. */
const FOLLOWING_WEIGHT = 160_000;
const MAX_WEIGHT = 800_000;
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

const STANDING_KINDS = ["plan", "usage", "commands", "options", "settings"] as const;

/** The latest event of each kind that replaces a whole value, such as the plan. */
export type Standing = { [Kind in (typeof STANDING_KINDS)[number]]?: EventOf<Kind> };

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
  /** The value of `end` when a paused window was last resumed. */
  private resumedAt: number | null = null;
  private isLoaded = false;
  private isOpen = false;
  private isReadingEarlier = false;
  private stream: AbortController | null = null;
  private drawTimer: ReturnType<typeof setTimeout> | undefined;

  /** The end of the transcript when it was opened at `marked`. */
  private knownEnd = 0;

  /** With `marked`, it opens at the message just after that cursor, and not at the end. */
  constructor(
    private readonly id: string,
    readonly marked?: number,
  ) {}

  /** Loads the latest events and streams new ones, until the returned function is called. */
  open(): () => void {
    this.isOpen = true;
    void this.load(this.marked);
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
    if (this.isPaused || this.resumedAt !== null) return this.load();
    this.isFollowing = true;
    this.keepLast(FOLLOWING_WEIGHT);
    if (this.isLoaded) this.draw();
  }

  /** Fills the window with the latest events, or with those around the cursor `at`. */
  private async load(at?: number): Promise<void> {
    this.isLoaded = false;
    this.reconnect();
    while (this.isOpen && !this.isLoaded) {
      try {
        const tail = await this.page();
        const isInside = at !== undefined && at < tail.end;
        // The stream brings the rest, as it does when a paused window is resumed.
        const page = isInside ? { ...(await this.page(at)), end: at } : tail;
        if (this.isLoaded) return;
        [this.entries, this.start, this.end] = [page.entries, page.start, page.end];
        [this.isLoaded, this.isPaused, this.isFollowing] = [true, false, !isInside];
        [this.resumedAt, this.knownEnd] = [isInside ? at : null, tail.end];
        // A page holds whole events, and the daemon stores a burst of text as one event of any size.
        this.keepLast(FOLLOWING_WEIGHT);
        this.failure.set(null);
        this.draw();
        this.reconnect();
        // This request scans the whole transcript, so it waits until the tail has been drawn.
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
    this.pauseIfFull(before);
    this.draw();
  }

  /** Drops the oldest entries of a full window, and resumes the stream. */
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
    try {
      const events = await data(api.GET("/v1/sessions/{id}/standing", on(this.id)));
      for (const event of events) this.noteStanding(event);
    } catch (error) {
      console.warn("The session's plan, usage and options could not be read:", error);
    }
  }

  private noteStanding(event: SessionEvent): void {
    const kind = STANDING_KINDS.find((one) => one === event.kind);
    if (!kind) return;
    this.standing.update((all) =>
      event.seq > (all[kind]?.seq ?? 0) ? { ...all, [kind]: event } : all,
    );
  }

  private reconnect(): void {
    this.stream?.abort();
    this.stream = null;
    if (!this.isOpen || !this.isLoaded || this.isPaused || !isVisible.get()) return;
    this.stream = new AbortController();
    const { signal } = this.stream;
    void follow<SessionEvent>({
      url: () => `/v1/sessions/${this.id}/events?after=${this.end}&pieces=true`,
      signal,
      onMessages: async (events) => {
        const calls = await readMissingCalls(this.id, events, this.entries, signal);
        if (signal.aborted) return;
        for (const call of calls) append(this.entries, call);
        this.receive(events);
      },
    });
  }

  private receive(events: SessionEvent[]): void {
    const previousEnd = this.end;
    for (const event of events) {
      this.end = event.seq;
      append(this.entries, event);
      this.noteStanding(event);
      if (/^(turn_|run_|checkpoint|rewound)/.test(event.kind)) this.revision.update((n) => n + 1);
    }
    if (this.isFollowing) this.keepLast(FOLLOWING_WEIGHT);
    else this.pauseIfFull(previousEnd);
    this.drawTimer ??= setTimeout(() => this.draw(), DRAW_EVERY_MS);
  }

  private keepLast(weight: number): void {
    const count = countWithin(this.entries.toReversed(), weight);
    const first = count < this.entries.length ? this.entries.at(-count) : undefined;
    if (!first) return;
    this.start = Math.max(this.start, first.position - 1);
    // A tool call that began before `start` but was updated after it is in no earlier page: keep it.
    this.entries = this.entries.filter(({ seq }) => seq > this.start);
  }

  /**
   * If the window is over its limit, drops the newest entries and closes the stream. `readLater`
   * reads them again. The window still ends after the cursor `keepPast`, so reading always advances.
   */
  private pauseIfFull(keepPast: number): void {
    const count = countWithin(this.entries, MAX_WEIGHT);
    if (count === this.entries.length) return;
    const firstDropped = this.entries.slice(count).find(({ position }) => position - 1 > keepPast);
    if (firstDropped) {
      this.end = firstDropped.position - 1;
      this.entries = this.entries.filter(({ position }) => position <= this.end);
    }
    this.isPaused = true;
    this.reconnect();
  }

  private draw(): void {
    clearTimeout(this.drawTimer);
    this.drawTimer = undefined;
    const { entries, isPaused } = this;
    const isBehind = this.end === this.resumedAt || this.end < this.knownEnd;
    const [hasEarlier, hasLater] = [this.start > 0, isPaused || isBehind];
    this.window.set({ entries: [...entries], hasEarlier, hasLater, isPaused });
  }
}
