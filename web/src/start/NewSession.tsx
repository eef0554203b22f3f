import { PencilLine, Play } from "lucide-react";
import { useState } from "react";
import { api, data } from "../api/client";
import type { ApprovalPolicy } from "../api/types";
import { useContenders } from "../attempts/useContenders";
import { Draft } from "../composer/Draft";
import { openToWrite } from "../composer/focus";
import { PolicyPicker } from "../composer/PolicyPicker";
import { AttachButton, PromptField, useIsBlank } from "../composer/PromptField";
import { BoundsFold } from "../goals/BoundsFields";
import { useBounds } from "../goals/bounds";
import { clearForm, useField } from "../lib/forms";
import { MOD } from "../lib/keys";
import { attemptsPath, navigate } from "../lib/router";
import { UnconfinedWarning } from "../nodes/UnconfinedWarning";
import { useNode } from "../nodes/useNode";
import { Button } from "../ui/Button";
import { Keys } from "../ui/bits";
import { closeDialog, Dialog, openDialog, useSubmit } from "../ui/Dialog";
import { Problem } from "../ui/Problem";
import { Extras, useExtras } from "./Extras";
import { OutsideTopic } from "./OutsideTopic";
import { ProjectSetup } from "./ProjectSetup";
import { lastUsed, useAgent, useDirectory } from "./pickers";
import { Trust } from "./Trust";
import { useAgentSettings } from "./useAgentSettings";
import { useBranches } from "./useBranches";
import { useNeed } from "./useNeed";
import { chooseSource, type Source, useTopic } from "./useTopic";
import { useWorkOptions, WorkOptions } from "./WorkOptions";

const FORM = "new";

export function openNewSession(): void {
  openDialog(
    <Dialog title="New session" isWide>
      <NewSession />
    </Dialog>,
  );
}

export function openNewSessionFrom(source: Source): void {
  chooseSource(FORM, source);
  openNewSession();
}

export function NewSession() {
  const draft = Draft.named(FORM);
  const isBlank = useIsBlank(draft);
  const { cwd, project, ...directory } = useDirectory(FORM, !isBlank);
  const [approve, setApprove] = useField<ApprovalPolicy | undefined>(FORM, "approve", undefined);
  const [name, setName] = useField(FORM, "name", "");
  // Kept for the next try, since one refusal can follow another.
  const [last, setLast] = useState<{ draft: boolean; accept?: string | null }>({ draft: false });
  const { isBusy, error, submit, clearError } = useSubmit();
  const topic = useTopic(FORM, {
    onChange: () => {
      clearError();
      setLast({ draft: false });
    },
    onEnter: () => canStart && create(false),
  });
  const branches = useBranches(FORM, cwd, project, topic.source);
  const { node, ...place } = useNode(FORM, { lacksWorktree: branches.lacksWorktree });
  const { agent, ready, picker: agentPicker } = useAgent(FORM, node);
  const { settings, pickers, isLoading } = useAgentSettings(FORM, agent);
  const hasWorktree = Boolean(project?.path) && !branches.isInPlace;
  const need = useNeed(FORM, hasWorktree ? project?.path : undefined);
  const extras = useExtras(FORM);
  const options = useWorkOptions(FORM, hasWorktree);
  const bounds = useBounds(FORM, !branches.isInPlace);
  const attempts = useContenders(
    FORM,
    agent,
    ready,
    hasWorktree && topic.source !== "pull_request",
  );

  const create = (isDraft: boolean, accept = last.accept): Promise<void> =>
    submit(async () => {
      setLast({ draft: isDraft, accept });
      const fields = {
        cwd,
        ...place.request,
        agent,
        name: name.trim() || null,
        approve,
        settings,
        ...branches.request,
        ...topic.request,
        accept,
        needs: need.needs,
        ...extras.request,
        ...options.request,
        ...bounds.request,
      };
      const id = await draft.send(async (first) => {
        const body = { ...fields, ...(!isBlank && first), draft: isDraft };
        if (!attempts.areSeveral) {
          return (await data(api.POST("/v1/sessions", { body }))).id;
        }
        // One agent's settings would mean nothing to another.
        const task = { session: { ...body, settings: {} }, attempts: attempts.request };
        const made = await data(api.POST("/v1/attempts", { body: task }));
        return made.attempts[0]?.session.id ?? made.name;
      });
      lastUsed.set({ cwd, agent });
      clearForm(FORM);
      bounds.clear();
      closeDialog();
      if (attempts.areSeveral) navigate(attemptsPath(id));
      else openToWrite(id);
    });
  // These choices would be left out of a request that is sent before the project has been read.
  const needsProject = attempts.areWanted || need.isWanted || options.needsWorktree;
  const isRead = !isLoading && !(needsProject && directory.isLoading);
  const canSave: boolean = isRead && Boolean(cwd && agent) && !topic.isMissing && bounds.isValid;
  const canStart: boolean = canSave && !(isBlank && topic.source === "prompt");
  const hasRemote = Boolean(project?.remote_branches?.length);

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
        {directory.field}
        <div className="pills">
          {directory.picker}
          {place.picker}
          {!attempts.areSeveral && agentPicker}
          {(hasRemote || topic.source !== "prompt") && topic.picker}
          {branches.pickers}
          <PolicyPicker hasDefault value={approve} onChange={setApprove} />
          {!attempts.areSeveral && pickers}
          {attempts.picker}
          {need.picker}
        </div>
        {place.hostsField}
        {attempts.fields}
        <BoundsFold bounds={bounds} />
        {bounds.hasGoal && <UnconfinedWarning approve={approve} node={node} />}
        <Extras extras={extras} />
        <WorkOptions options={options} />
        {project?.path && !project.settings && <ProjectSetup cwd={cwd} />}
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
        <Button
          icon={PencilLine}
          disabled={!canSave || attempts.areSeveral}
          onClick={() => create(true)}
        >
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
