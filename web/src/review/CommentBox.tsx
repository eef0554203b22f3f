import { MessageSquare, Pencil, Trash2 } from "lucide-react";
import { type KeyboardEvent, useLayoutEffect, useRef } from "react";
import { useStore } from "../lib/store";
import { Button, IconButton } from "../ui/Button";
import { useSubmit } from "../ui/Dialog";
import { Problem } from "../ui/Problem";
import { TextArea } from "../ui/TextArea";
import { toast } from "../ui/Toasts";
import { deleteComment, saveComment } from "./comments";
import {
  type Comment,
  changeDraft,
  draftsOn,
  dropDraft,
  editComment,
  isWritten,
  nextFocus,
} from "./drafts";
import type { Placed } from "./placement";

export const elementIdOf = (comment: string) => `comment-${comment}`;

export function CommentBox({
  session,
  comment: { id, saved },
}: {
  session: string;
  comment: Placed;
}) {
  const draft = useStore(draftsOn(session)).find((one) => one.id === id);
  if (draft) return <Editor session={session} draft={draft} />;
  if (!saved) return null;
  const remove = async () => {
    await deleteComment(session, id);
    toast("The comment is deleted.", { undo: () => saveComment(session, saved) });
  };
  return (
    <div id={elementIdOf(id)} className="comment" tabIndex={-1}>
      <MessageSquare />
      <p className="grow">{saved.text}</p>
      <IconButton icon={Pencil} label="Edit comment" onClick={() => editComment(session, saved)} />
      <IconButton icon={Trash2} label="Delete comment" onClick={remove} />
    </div>
  );
}

function Editor({ session, draft }: { session: string; draft: Comment }) {
  const { id } = draft;
  const field = useRef<HTMLTextAreaElement>(null);
  const { isBusy, error, submit } = useSubmit();
  const save = () => submit(() => saveComment(session, draft));
  useLayoutEffect(() => {
    const element = field.current;
    if (nextFocus.id === id) {
      element?.focus();
      element?.setSelectionRange(nextFocus.caret, nextFocus.caret);
      nextFocus.id = "";
    }
    // When its line moves, the field is made anew. Keys that missed it would be shortcuts.
    return () => {
      if (element !== document.activeElement) return;
      Object.assign(nextFocus, { id, caret: element?.selectionEnd ?? 0 });
    };
  }, [id]);
  const finishByKey = ({ key, metaKey, ctrlKey, currentTarget }: KeyboardEvent<HTMLElement>) => {
    if (key !== "Escape" && !(key === "Enter" && (metaKey || ctrlKey))) return;
    const line = currentTarget.closest(".comment")?.previousElementSibling;
    line?.querySelector<HTMLElement>(".gutter")?.focus();
    if (isWritten(draft)) void save();
    else dropDraft(session, id);
  };
  return (
    <div id={elementIdOf(id)} className="comment is-editing" tabIndex={-1}>
      <TextArea
        ref={field}
        aria-label="Comment"
        placeholder="What should change here?"
        value={draft.text}
        onChange={(event) => changeDraft(session, id, event.target.value)}
        onKeyDown={finishByKey}
      />
      {error && <Problem failure={error} />}
      <div className="actions">
        <Button look="quiet" onClick={() => dropDraft(session, id)}>
          Discard
        </Button>
        <Button disabled={!isWritten(draft)} isBusy={isBusy} onClick={save}>
          {isBusy ? "Saving…" : "Save comment"}
        </Button>
      </div>
    </div>
  );
}
