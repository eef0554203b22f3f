import { MessageSquare, Send } from "lucide-react";
import { useState } from "react";
import { flushSync } from "react-dom";
import { baseName, plural, randomId } from "../lib/format";
import { navigate, sessionPath } from "../lib/router";
import { useStore } from "../lib/store";
import { Button } from "../ui/Button";
import { Picker } from "../ui/bits";
import { elementIdOf } from "./CommentBox";
import { saveComment, sendComments } from "./comments";
import { draftsOn, isWritten } from "./drafts";
import { currentNumber, type Placed } from "./placement";

const SUMMARY_CHARS = 40;

interface Props {
  session: string;
  comments: Placed[];
  /** The diff is of all turns, so its line numbers are those of the files as they are now. */
  isCurrent: boolean;
  onUnfold: (path: string) => void;
}

/** In Review's toolbar: the way to each comment, and the button that sends them all. */
export function CommentActions({ session, comments, isCurrent, onUnfold }: Props) {
  const drafts = useStore(draftsOn(session)).filter(isWritten);
  const [key] = useState(randomId);
  const written = comments.flatMap((placed) => {
    const text = (drafts.find(({ id }) => id === placed.id) ?? placed.saved)?.text;
    return text ? [{ ...placed, text }] : [];
  });
  if (written.length === 0) {
    return <span className="faint fixed">Pick a line number to comment</span>;
  }
  const goTo = (id: string) => {
    flushSync(() => onUnfold(written.find((one) => one.id === id)?.path ?? ""));
    const box = document.getElementById(elementIdOf(id));
    box?.scrollIntoView({ block: "center" });
    box?.focus({ preventScroll: true });
  };
  const send = async () => {
    for (const comment of written) {
      const number = isCurrent ? currentNumber(comment) : comment.line.number;
      const isSaved = !drafts.some(({ id }) => id === comment.id) && number === comment.line.number;
      if (!isSaved) await saveComment(session, { ...comment, line: { ...comment.line, number } });
    }
    // The ids are in the key, so that a later set of comments is not taken for a retry.
    await sendComments(session, `${key}-${written.length}-${written.at(-1)?.id}`);
    navigate(sessionPath(session, "chat"));
  };
  return (
    <>
      <Picker
        label="Go to a comment"
        icon={MessageSquare}
        isGuarded
        value=""
        options={[
          { id: "", name: "Go to", isDisabled: true },
          ...written.map((one) => ({
            id: one.id,
            name: `${baseName(one.path)}:${currentNumber(one)} ${one.text.slice(0, SUMMARY_CHARS)}`,
          })),
        ]}
        onChange={goTo}
      />
      <Button look="primary" icon={Send} onClick={send}>
        Send {plural(written.length, "comment")}
      </Button>
    </>
  );
}
