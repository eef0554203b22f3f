import { Bot, Folder, PencilLine, Play } from "lucide-react";
import { useState } from "react";
import { api, data } from "../api/client";
import { useAgents, useProject } from "../api/queries";
import type { ApprovalPolicy } from "../api/types";
import { Draft } from "../composer/Draft";
import { PolicyPicker } from "../composer/PolicyPicker";
import { AttachButton, PromptField, useIsBlank } from "../composer/PromptField";
import { baseName } from "../lib/format";
import { MOD } from "../lib/keys";
import { navigate, path, sessionPath } from "../lib/router";
import { saved } from "../lib/saved";
import { useStore } from "../lib/store";
import { sessions } from "../state/sessions";
import { openedFrom } from "../state/signIn";
import { Button } from "../ui/Button";
import { Keys, Picker } from "../ui/bits";
import { closeDialog, Dialog, openDialog, useSubmit } from "../ui/Dialog";
import { Problem } from "../ui/Problem";
import { clearExtras, Extras, extrasToSend } from "./Extras";
import { OutsideTopic } from "./OutsideTopic";
import { Trust } from "./Trust";
import { useAgentSettings } from "./useAgentSettings";
import { useBranches } from "./useBranches";
import { type Source, useTopic } from "./useTopic";

/** No absolute path can have this name. */
const ELSEWHERE = ":elsewhere";

const lastUsed = saved<{ cwd?: string; agent?: string }>("last-used", {});

export const openNewSession = () => openNewSessionFrom("prompt");

export function openNewSessionFrom(source: Source): void {
  openDialog(
    <Dialog title="New session" isWide>
      <NewSession source={source} />
    </Dialog>,
  );
}

/** The directories to choose from, the most likely first. */
function useDirectories(): string[] {
  const all = useStore(sessions) ?? [];
  const inView = all.find(({ id }) => path.get().includes(id))?.placement.project;
  const known = all.map(({ placement }) => placement.project);
  const likely = [inView, openedFrom, useStore(lastUsed).cwd, ...known];
  return [...new Set(likely)].filter((one): one is string => Boolean(one));
}

export function NewSession({ source = "prompt" }: { source?: Source }) {
  const draft = Draft.named("new");
  const isBlank = useIsBlank(draft);
  const directories = useDirectories();
  const [picked, pick] = useState(directories[0] ?? ELSEWHERE);
  const [typed, setTyped] = useState("");
  const cwd = picked === ELSEWHERE ? typed.trim() : picked;
  const project = useProject(cwd.startsWith("/") ? cwd : null).data;

  const agents = useAgents().data ?? [];
  const ready = agents.filter(({ state }) => state === "ready");
  const [chosenAgent, setAgent] = useState(lastUsed.get().agent);
  const agent = ready.find(({ name }) => name === chosenAgent) ?? ready.find((one) => one.default);
  const [approve, setApprove] = useState<ApprovalPolicy>();
  const { settings, pickers } = useAgentSettings(agent?.name);
  const [name, setName] = useState("");
  const [dir, setDir] = useState("");
  // Kept for the next try, since one refusal can follow another.
  const [last, setLast] = useState<{ draft: boolean; accept?: string | null }>({ draft: false });
  const { isBusy, error, submit, clearError } = useSubmit();
  const topic = useTopic(source, {
    onChange: () => {
      clearError();
      setLast({ draft: false });
    },
    onEnter: () => canStart && create(false),
  });
  const branches = useBranches(cwd, project, topic.source);
  const hasWorktree = Boolean(project?.path) && !branches.isInPlace;

  const create = (isDraft: boolean, accept = last.accept): Promise<void> =>
    submit(async () => {
      setLast({ draft: isDraft, accept });
      const fields = {
        cwd,
        agent: agent?.name,
        name: name.trim() || null,
        approve,
        settings,
        ...branches.request,
        dir: (hasWorktree && dir.trim()) || null,
        ...topic.request,
        accept,
        ...extrasToSend(),
      };
      const session = await draft.send((first) => {
        const body = { ...fields, ...(!isBlank && first), draft: isDraft };
        return data(api.POST("/v1/sessions", { body }));
      });
      lastUsed.set({ cwd, agent: agent?.name });
      clearExtras();
      closeDialog();
      navigate(sessionPath(session.id));
    });
  const canSave: boolean = Boolean(cwd && agent) && !topic.isMissing;
  const canStart: boolean = canSave && !(isBlank && topic.source === "prompt");
  const hasRemote = Boolean(project?.remote_branches?.length);
  const isAmbiguous = (one: string) =>
    directories.some((other) => other !== one && baseName(other) === baseName(one));

  return (
    <div className="new-session">
      <div className="dialog-body">
        {topic.field}
        <PromptField
          draft={draft}
          placeholder={
            topic.source === "prompt" ? "What should the agent do?" : "Anything to add? (optional)"
          }
          onEnter={({ metaKey, ctrlKey }) => (metaKey || ctrlKey) && canStart && create(false)}
        />
        {picked === ELSEWHERE && (
          <input
            className="field mono"
            aria-label="Directory"
            placeholder="/path/to/your/project"
            autoCapitalize="off"
            spellCheck={false}
            value={typed}
            onChange={(event) => setTyped(event.target.value)}
          />
        )}
        <div className="pills">
          {directories.length > 0 && (
            <Picker
              label="Project"
              icon={Folder}
              value={picked}
              options={[
                ...directories.map((id) => ({ id, name: isAmbiguous(id) ? id : baseName(id) })),
                { id: ELSEWHERE, name: "Another directory…" },
              ]}
              onChange={pick}
            />
          )}
          <Picker
            label="Agent"
            icon={Bot}
            value={agent?.name ?? ""}
            options={[
              ...(agent ? [] : [{ id: "", name: "Choose an agent", isDisabled: true }]),
              ...agents.map(({ name, state }) => ({
                id: name,
                name: state === "ready" ? name : `${name} (not installed)`,
                isDisabled: state !== "ready",
              })),
            ]}
            onChange={setAgent}
          />
          {(hasRemote || topic.source !== "prompt") && topic.picker}
          {branches.pickers}
          <PolicyPicker value={approve} onChange={setApprove} />
          {pickers}
        </div>
        <Extras />
        {error?.code === "untrusted" ? (
          <Trust cwd={cwd} onTrusted={() => create(last.draft)} />
        ) : error?.accept ? (
          <OutsideTopic refusal={error} onAccept={() => create(last.draft, error.accept)} />
        ) : (
          error && <Problem failure={error} />
        )}
      </div>
      <footer>
        <AttachButton draft={draft} />
        <input
          className="name-field grow"
          aria-label="Name"
          placeholder="Name it…"
          autoCapitalize="off"
          spellCheck={false}
          value={name}
          onChange={(event) => setName(event.target.value)}
        />
        {hasWorktree && (
          <input
            className="name-field desk-only"
            aria-label="Subdirectory to start in"
            placeholder="Subdirectory…"
            autoCapitalize="off"
            spellCheck={false}
            value={dir}
            onChange={(event) => setDir(event.target.value)}
          />
        )}
        <Button icon={PencilLine} disabled={!canSave} onClick={() => create(true)}>
          Save draft
        </Button>
        <Button
          look="primary"
          icon={Play}
          disabled={!canStart}
          isBusy={isBusy && !last.draft}
          onClick={() => create(false)}
        >
          Start <Keys keys={`${MOD} ↵`} />
        </Button>
      </footer>
    </div>
  );
}
