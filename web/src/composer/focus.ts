import { type RefObject, useEffect, useRef } from "react";
import { hasKeyboard } from "../lib/keys";
import { navigate, sessionPath } from "../lib/router";
import type { Draft } from "./Draft";

/** The composer that is on the page. */
let shown: { id: string; draft: Draft; focus: () => void } | undefined;
/** The session whose composer takes the focus when it appears. */
let awaited: string | undefined;

/** Opens a session with the focus in its composer, where the next words are meant to go. */
export function openToWrite(id: string, tab?: "chat"): void {
  navigate(sessionPath(id, tab));
  if (shown?.id === id) shown.focus();
  else awaited = id;
}

/** Returns whether there is a composer to take the text. */
export function typeIntoComposer(text: string): boolean {
  shown?.draft.write(shown.draft.words.get().text + text);
  shown?.focus();
  return Boolean(shown);
}

/** For the composer: the ref of the element that holds its field. */
export function useComposerFocus(id: string, draft: Draft): RefObject<HTMLDivElement | null> {
  const box = useRef<HTMLDivElement>(null);
  useEffect(() => {
    const focus = () => {
      const field = box.current?.querySelector("textarea");
      field?.focus();
      field?.setSelectionRange(field.value.length, field.value.length);
    };
    shown = { id, draft, focus };
    // On a phone, the keyboard would cover the transcript.
    if (awaited === id && hasKeyboard()) focus();
    awaited = undefined;
    return () => {
      shown = undefined;
    };
  }, [id, draft]);
  return box;
}
