import { CalendarPlus } from "lucide-react";
import { api } from "../api/client";
import type { ApprovalPolicy } from "../api/types";
import { Draft } from "../composer/Draft";
import { PolicyPicker } from "../composer/PolicyPicker";
import { PromptField, useIsBlank } from "../composer/PromptField";
import { BoundsFold } from "../goals/BoundsFields";
import { useBounds } from "../goals/bounds";
import { timeZone } from "../lib/format";
import { clearForm, useField } from "../lib/forms";
import { UnconfinedWarning } from "../nodes/UnconfinedWarning";
import { useNode } from "../nodes/useNode";
import { useAgent, useDirectory } from "../start/pickers";
import { Trust } from "../start/Trust";
import { useAgentSettings } from "../start/useAgentSettings";
import { useBranches } from "../start/useBranches";
import { refreshSchedules } from "../state/schedules";
import { Button } from "../ui/Button";
import { Picker } from "../ui/bits";
import { closeDialog, Dialog, useSubmit } from "../ui/Dialog";
import { Input } from "../ui/Input";
import { Problem } from "../ui/Problem";
import { OnDemandWarning } from "./OnDemandWarning";

const NONE = {
  name: "",
  kind: "cron" as "cron" | "every",
  cron: "",
  every: "",
  zone: "",
  keep: "",
};

const FORM = "schedule";

export function NewSchedule() {
  const draft = Draft.named(FORM);
  const isBlank = useIsBlank(draft);
  const [form, setForm] = useField(FORM, "timing", NONE);
  const { cwd, project, ...directory } = useDirectory(FORM, !isBlank);
  const branches = useBranches(FORM, cwd, project, "prompt");
  const { node, ...place } = useNode(FORM, { lacksWorktree: branches.lacksWorktree });
  const { agent, picker: agentPicker } = useAgent(FORM, node);
  const { settings, pickers, isLoading } = useAgentSettings(FORM, agent);
  const [approve, setApprove] = useField<ApprovalPolicy | undefined>(FORM, "approve", undefined);
  const bounds = useBounds(FORM, !branches.isInPlace);
  const { isBusy, error, submit } = useSubmit();
  const [name, when] = [form.name.trim(), form[form.kind].trim()];
  const canAdd = !isBlank && !isLoading && Boolean(name && when && cwd && agent) && bounds.isValid;

  const add = () =>
    submit(async () => {
      await draft.send(({ prompt }) => {
        const how = { cwd, agent, approve, settings, ...branches.request, ...bounds.request };
        const body = {
          name,
          [form.kind]: when,
          time_zone: form.zone.trim() || timeZone,
          keep: form.keep.trim() || null,
          session: { prompt, ...place.request, ...how },
        };
        return api.POST("/v1/schedules", { body });
      });
      clearForm(FORM);
      bounds.clear();
      refreshSchedules();
      closeDialog();
    });
  const field = (key: Exclude<keyof typeof NONE, "kind">) => ({
    value: form[key],
    onChange: (value: string) => setForm({ ...form, [key]: value }),
  });

  return (
    <Dialog title="New schedule" isWide>
      <div className="new-session">
        <div className="dialog-body">
          <PromptField
            draft={draft}
            placeholder="What should the agent do each time?"
            onEnter={({ metaKey, ctrlKey }) => (metaKey || ctrlKey) && canAdd && add()}
          />
          {directory.field}
          <div className="pills">
            {directory.picker}
            {place.picker}
            {agentPicker}
            {branches.pickers}
            <PolicyPicker hasDefault value={approve} onChange={setApprove} />
            {pickers}
            <Picker
              label="Fires"
              showsLabel
              value={form.kind}
              options={[
                { id: "cron", name: "By a cron line" },
                { id: "every", name: "At an interval" },
              ]}
              onChange={(kind) => setForm({ ...form, kind })}
            />
          </div>
          {place.hostsField}
          <div className="field-pairs">
            <Input label="Name" placeholder="e.g. nightly" required {...field("name")} />
            {form.kind === "cron" ? (
              <Input label="Cron line" placeholder="e.g. 0 3 * * 1-5" required {...field("cron")} />
            ) : (
              <Input label="Interval" placeholder="e.g. 6h" required {...field("every")} />
            )}
            <Input label="Time zone" placeholder={timeZone} {...field("zone")} />
            <Input label="Keep its sessions for" placeholder="7d" {...field("keep")} />
          </div>
          <BoundsFold bounds={bounds} />
          <UnconfinedWarning approve={approve} node={node} />
          <OnDemandWarning />
          {error?.code === "untrusted" ? (
            <Trust cwd={cwd} onTrusted={add} />
          ) : (
            error && <Problem failure={error} />
          )}
        </div>
        <footer>
          <Button look="quiet" onClick={closeDialog}>
            Close
          </Button>
          <Button
            look="primary"
            icon={CalendarPlus}
            disabled={!canAdd}
            isBusy={isBusy}
            onClick={add}
          >
            Add schedule
          </Button>
        </footer>
      </div>
    </Dialog>
  );
}
