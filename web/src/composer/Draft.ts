import type { Block } from "../api/types";
import { randomId } from "../lib/format";
import { saved } from "../lib/saved";
import type { Store } from "../lib/store";
import { type Attachment, attachmentOf, read } from "./attachments";
import { SavedAttachments } from "./SavedAttachments";

const EMPTY = { text: "", key: "" };
const drafts = new Map<string, Draft>();

/** A prompt that is being written. It is kept until the daemon has accepted it. */
export class Draft {
  /** Each edit makes a new `key`, so that sending again after a lost answer sends nothing twice. */
  readonly words: Store<typeof EMPTY>;
  readonly attachments: Store<Attachment[]>;

  private constructor(name: string) {
    this.words = saved(`draft.${name}`, EMPTY);
    this.attachments = new SavedAttachments(name);
  }

  static named(name: string): Draft {
    const draft = drafts.get(name) ?? new Draft(name);
    drafts.set(name, draft);
    return draft;
  }

  write(text: string): void {
    const isEmpty = !text && this.attachments.get().length === 0;
    this.words.set(isEmpty ? EMPTY : { text, key: randomId() });
  }

  async attach(files: File[]): Promise<void> {
    const added = await read(files, this.attachments.get());
    this.changeAttachments((all) => [...all, ...added]);
  }

  detach(id: string): void {
    this.changeAttachments((all) => all.filter((one) => one.id !== id));
  }

  private changeAttachments(change: (all: Attachment[]) => Attachment[]): void {
    this.attachments.update(change);
    this.write(this.words.get().text);
  }

  /** Puts a withdrawn prompt after what is written. */
  takeBack(blocks: Block[]): void {
    const texts = blocks.map((block) => (block.type === "text" ? block.text : ""));
    const others = blocks.filter((block) => block.type !== "text").map(attachmentOf);
    this.attachments.update((all) => [...all, ...others]);
    this.write([this.words.get().text, ...texts].filter(Boolean).join("\n\n"));
  }

  /** Hands the prompt to `deliver`. What is typed meanwhile stays. */
  async send<T>(deliver: (turn: { prompt: Block[]; key: string }) => Promise<T>): Promise<T> {
    const [{ text, key }, attachments] = [this.words.get(), this.attachments.get()];
    const words: Block[] = text.trim() ? [{ type: "text", text }] : [];
    const prompt = [...words, ...attachments.map(({ block }) => block)];
    const answer = await deliver({ prompt, key: key || randomId() });
    const sent = new Set(attachments.map(({ id }) => id));
    this.attachments.update((all) => all.filter(({ id }) => !sent.has(id)));
    const now = this.words.get().text;
    this.write(now.startsWith(text) ? now.slice(text.length).trimStart() : now);
    return answer;
  }
}
