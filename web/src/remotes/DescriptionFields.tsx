import type { Description, Session } from "../api/types";
import { useStore } from "../lib/store";
import { descriptionOf, editsOf, editsToSend } from "../state/descriptions";
import { TextArea } from "../ui/TextArea";

const AUTHORS: Record<Description["by"], string> = {
  agent: "Written by the agent.",
  person: "Written by a person, so the agent leaves it as it is.",
  commits: "Made from the commits' subjects, since the agent wrote none.",
};

function noteOn(description: Description | null | undefined): string {
  if (!description) return "The agent writes what you leave empty.";
  const stale = description.stale ? " Files have changed since." : "";
  return AUTHORS[description.by] + stale;
}

/** The title and the body under which the work is published, to read and to edit. */
export function DescriptionFields({ session }: { session: Session }) {
  const [stored, store] = [descriptionOf(session), editsOf(session.id)];
  const edits = useStore(store);
  const isEdited = Object.keys(editsToSend(session)).length > 0;
  return (
    <div className="stack tight description">
      <input
        className="field"
        aria-label="Title"
        placeholder="Title"
        value={edits.title ?? stored?.title ?? ""}
        onChange={({ target }) => store.set({ ...edits, title: target.value })}
      />
      <TextArea
        className="field"
        aria-label="Description"
        placeholder="Description, in Markdown"
        value={edits.body ?? stored?.body ?? ""}
        onChange={({ target }) => store.set({ ...edits, body: target.value })}
      />
      {isEdited && stored ? (
        <p className="note-text">
          Your edits are not saved yet.{" "}
          <button type="button" className="link" onClick={() => store.set({})}>
            Discard them
          </button>
        </p>
      ) : (
        <p className="note-text">{noteOn(stored)}</p>
      )}
    </div>
  );
}
