import { Bot, Folder, GitBranch, PencilLine, Play } from "lucide-react";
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
import { Trust } from "./Trust";
import { useAgentSettings } from "./useAgentSettings";

/** No branch or absolute path can have these names. */
const [ELSEWHERE, IN_PLACE] = [":elsewhere", ":in-place"];

const lastUsed = saved<{ cwd?: string; agent?: string }>("last-used", {});

export function openNewSession(): void {
  openDialog(
    <Dialog title="New session" isWide>
      <NewSession />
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

export function NewSession() {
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
  const [chosenBase, setBase] = useState({ cwd, branch: "" });
  const base = chosenBase.cwd === cwd ? chosenBase.branch : "";
  const [approve, setApprove] = useState<ApprovalPolicy>();
  const { settings, pickers } = useAgentSettings(agent?.name);
  const [name, setName] = useState("");
  const [dir, setDir] = useState("");
  const [wasDraft, setWasDraft] = useState(false);
  const { isBusy, error, submit } = useSubmit();

  const create = (isDraft: boolean) =>
    submit(async () => {
      setWasDraft(isDraft);
      const placement =
        base === IN_PLACE
          ? { worktree: false }
          : { base: base || null, dir: (project?.path && dir.trim()) || null };
      const fields = {
        cwd,
        agent: agent?.name,
        name: name.trim() || null,
        approve,
        settings,
        ...placement,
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
  const canStart = Boolean(cwd && agent) && !isBlank;
  const isAmbiguous = (one: string) =>
    directories.some((other) => other !== one && baseName(other) === baseName(one));
  const otherBranches = project?.branches.filter((branch) => branch !== project.branch) ?? [];

  return (
    <div className="new-session">
      <div className="dialog-body">
        <PromptField
          draft={draft}
          placeholder="What should the agent do?"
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
          {project?.path && (
            <Picker
              label="Base"
              icon={GitBranch}
              value={base}
              options={[
                { id: "", name: project.branch ?? "HEAD" },
                ...otherBranches.map((id) => ({ id, name: id })),
                { id: IN_PLACE, name: "In place, with no worktree" },
              ]}
              onChange={(branch) => setBase({ cwd, branch })}
            />
          )}
          <PolicyPicker value={approve} onChange={setApprove} />
          {pickers}
        </div>
        <Extras />
        {error?.code === "untrusted" ? (
          <Trust cwd={cwd} onTrusted={() => create(wasDraft)} />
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
        {project?.path && base !== IN_PLACE && (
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
        <Button icon={PencilLine} disabled={!cwd || !agent} onClick={() => create(true)}>
          Save draft
        </Button>
        <Button
          look="primary"
          icon={Play}
          disabled={!canStart}
          isBusy={isBusy && !wasDraft}
          onClick={() => create(false)}
        >
          Start <Keys keys={`${MOD} ↵`} />
        </Button>
      </footer>
    </div>
  );
}
