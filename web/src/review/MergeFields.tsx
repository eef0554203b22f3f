import { Upload } from "lucide-react";
import { useState } from "react";
import { useChangedFiles, useProject } from "../api/queries";
import type { Allow, Session } from "../api/types";
import { plural } from "../lib/format";
import { useFields } from "../lib/forms";
import { useStore } from "../lib/store";
import { descriptionOf } from "../state/descriptions";
import { mergeFormOf } from "../state/merges";
import { Message } from "../text/Message";
import { Checkbox, LineCounts, Picker } from "../ui/bits";
import { TextArea } from "../ui/TextArea";
import { Overlaps } from "./Overlaps";
import { preferredStrategy, STRATEGIES } from "./strategies";

/** What a person has chosen for a merge. All of it is saved, but for what they have allowed. */
export function useMergeForm(session: Session) {
  const repo = session.workspace.repos[0];
  const defaults = { into: repo?.target ?? "", message: "", wantsDescription: false };
  const [fields, change] = useFields(mergeFormOf(session.id), defaults);
  const [allowed, setAllowed] = useState<Allow[]>([]);
  const strategy = useStore(preferredStrategy);
  const project = useProject(repo?.source ?? null, fields.into).data;
  const takesDescription = strategy !== "rebase" && !fields.message.trim();
  const pushes = project?.remote_branches?.includes(fields.into) ?? false;
  return { ...fields, change, allowed, setAllowed, strategy, project, takesDescription, pushes };
}

export function MergeFields(props: { session: Session; form: ReturnType<typeof useMergeForm> }) {
  const { session, form } = props;
  const { into, strategy, project, allowed, takesDescription } = form;
  const files = useChangedFiles(session);
  const description = descriptionOf(session);
  const described = description?.by === "commits" ? undefined : description;
  const branches = new Set([
    into,
    ...(project?.branches ?? []),
    ...(project?.remote_branches ?? []),
  ]);
  const allowPush = (isAllowed: boolean) =>
    form.setAllowed(isAllowed ? [...allowed, "push"] : allowed.filter((kind) => kind !== "push"));
  return (
    <>
      <div className="pills">
        <Picker
          label="Strategy"
          value={strategy}
          options={STRATEGIES}
          onChange={(id) => preferredStrategy.set(id)}
        />
        <span className="muted">into</span>
        <Picker
          label="Target branch"
          value={into}
          options={[...branches]
            .filter((id) => id !== session.workspace.repos[0]?.branch)
            .map((id) => ({ id, name: id }))}
          onChange={(branch) => {
            form.change({ into: branch });
            allowPush(false);
          }}
        />
        <span className="grow" />
        {files && <span className="muted">{plural(files.length, "file")}</span>}
        <LineCounts of={files ?? []} />
      </div>
      {strategy !== "rebase" && (
        <TextArea
          className="field"
          aria-label="Commit message"
          placeholder={described?.title ?? "Commit message (optional)"}
          value={form.message}
          onChange={(event) => form.change({ message: event.target.value })}
        />
      )}
      {takesDescription && described && (
        <p className="note-text">With no message of yours, the session's description is used.</p>
      )}
      {takesDescription && (!described || (described.stale && described.by === "agent")) && (
        <Checkbox
          label={
            described
              ? "Have the agent bring it up to date first"
              : "Have the agent write the message"
          }
          value={form.wantsDescription}
          onChange={(wantsDescription) => form.change({ wantsDescription })}
        />
      )}
      {form.pushes && (
        <div className="callout is-warning">
          <Upload />
          <div className="callout-text">
            <Message
              text={`\`${into}\` is a remote's branch. This merge pushes to it at once, with no pull request.`}
            />
            <Checkbox
              label={`Push to ${into}`}
              value={allowed.includes("push")}
              onChange={allowPush}
            />
          </div>
        </div>
      )}
      <Overlaps session={session} />
    </>
  );
}
