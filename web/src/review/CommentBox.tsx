import { MessageSquare, Pencil, Trash2 } from "lucide-react";
import { Button, IconButton } from "../ui/Button";
import { TextArea } from "../ui/TextArea";
import { type Comment, changeComment } from "./comments";

export function CommentBox({ session, comment }: { session: string; comment: Comment }) {
  const change = (to: Partial<Comment> | null) => changeComment(session, comment.id, to);
  const finish = () => change(comment.text.trim() ? { isEditing: false } : null);
  if (!comment.isEditing) {
    return (
      <div className="comment">
        <MessageSquare />
        <p className="grow">{comment.text}</p>
        <IconButton
          icon={Pencil}
          label="Edit comment"
          onClick={() => change({ isEditing: true })}
        />
        <IconButton icon={Trash2} label="Delete comment" onClick={() => change(null)} />
      </div>
    );
  }
  return (
    <div className="comment is-editing">
      <TextArea
        aria-label="Comment"
        placeholder="What should change here?"
        autoFocus
        value={comment.text}
        onChange={(event) => change({ text: event.target.value })}
        onKeyDown={({ key, metaKey, ctrlKey, currentTarget }) => {
          if (key !== "Escape" && !(key === "Enter" && (metaKey || ctrlKey))) return;
          const line = currentTarget.closest(".comment")?.previousElementSibling;
          line?.querySelector<HTMLElement>(".gutter")?.focus();
          finish();
        }}
      />
      <div className="actions">
        <Button look="quiet" onClick={() => change(null)}>
          Discard
        </Button>
        <Button disabled={!comment.text.trim()} onClick={finish}>
          Save comment
        </Button>
      </div>
    </div>
  );
}
