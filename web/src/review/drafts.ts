// The comments that are being typed. They stay in this browser, and each keystroke is saved.

import { useMemo, useSyncExternalStore } from "react";
import { randomId } from "../lib/format";
import { saved } from "../lib/saved";
import type { Line } from "../text/patch";
import { type Anchor, numberOf } from "./anchors";

export interface Comment {
  id: string;
  path: string;
  line: Anchor;
  text: string;
}

const NONE: Comment[] = [];

/** A draft with the id of a saved comment is an edit of that comment. */
export const draftsOn = (session: string) => saved(`comment-drafts.${session}`, NONE);

/** The draft whose field takes the focus when it appears. One that a reload brings back does not. */
export const nextFocus = { id: "", caret: 0 };

export const isWritten = ({ text }: Comment) => text.trim() !== "";

export function editComment(session: string, comment: Comment): void {
  const { id, path, line, text } = comment;
  Object.assign(nextFocus, { id, caret: text.length });
  draftsOn(session).update((all) => [...all.filter(isWritten), { id, path, line, text }]);
}

export function beginComment(session: string, path: string, line: Anchor): void {
  editComment(session, { id: randomId(), path, line, text: "" });
}

export function changeDraft(session: string, id: string, text: string): void {
  draftsOn(session).update((all) => all.map((one) => (one.id === id ? { ...one, text } : one)));
}

export function dropDraft(session: string, id: string): void {
  draftsOn(session).update((all) => all.filter((one) => one.id !== id));
}

/** The drafts as of the last one that was begun or ended, so that typing renders no diff. */
export function useDraftPlaces(session: string): Omit<Comment, "text">[] {
  const store = draftsOn(session);
  const ids = useSyncExternalStore(store.subscribe, () =>
    store
      .get()
      .map(({ id }) => id)
      .join(),
  );
  return useMemo(() => (ids ? store.get() : NONE), [store, ids]);
}

interface OldComment {
  id: string;
  path: string;
  line: Line;
  text: string;
  isEditing: boolean;
}

/** Earlier versions kept all comments in the browser. Makes them drafts, and returns the finished. */
export function adoptOldComments(session: string): Comment[] {
  const store = saved<OldComment[]>(`comments.${session}`, []);
  const old = store.get();
  if (old.length === 0) return [];
  const convert = ({ id, path, line, text }: OldComment): Comment => {
    const place = { number: numberOf(line), removed: line.change === "removed", text: line.text };
    return { id, path, text, line: { ...place, before: [], after: [] } };
  };
  draftsOn(session).update((all) => [...all, ...old.map(convert)]);
  store.set([]);
  return old.filter(({ isEditing }) => !isEditing).map(convert);
}
