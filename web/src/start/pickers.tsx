import { Bot, Folder } from "lucide-react";
import { useEffect, useState } from "react";
import { useAgents, useProject } from "../api/queries";
import { baseName } from "../lib/format";
import { setField, useField } from "../lib/forms";
import { path } from "../lib/router";
import { saved } from "../lib/saved";
import { useStore } from "../lib/store";
import { mayRunOn } from "../state/nodes";
import { sessions } from "../state/sessions";
import { openedFrom } from "../state/signIn";
import { Picker } from "../ui/bits";
import { DirectoryField, useCompletions } from "./DirectoryField";

/** No absolute path can have this name. */
const ELSEWHERE = ":elsewhere";

export const lastUsed = saved<{ cwd?: string; agent?: string }>("last-used", {});

/** The directories to choose from, the most likely first. */
function useDirectories(): string[] {
  const all = useStore(sessions) ?? [];
  const inView = all.find(({ id }) => path.get().includes(id))?.placement.project;
  const known = all.map(({ placement }) => placement.project);
  const likely = [inView, openedFrom, useStore(lastUsed).cwd, ...known];
  return [...new Set(likely)].filter((one): one is string => Boolean(one));
}

/** The directory that a new task starts from. */
export function useDirectory(form: string, hasPrompt: boolean) {
  const likely = useDirectories();
  const [first] = useState(likely[0]);
  const [kept, pick] = useField<string | undefined>(form, "project", undefined);
  const [typed, setTyped] = useField(form, "directory", "");
  const picked = kept ?? (typed ? ELSEWHERE : (first ?? ELSEWHERE));
  const directories = picked === ELSEWHERE ? likely : [...new Set([...likely, picked])];
  // A prompt is written for one project, which must not change with the page that reopens it.
  useEffect(() => {
    if (hasPrompt && !kept && first) setField(form, "project", picked);
  }, [form, hasPrompt, kept, first, picked]);
  const wanted = picked === ELSEWHERE ? typed.trim() : picked;
  // Only the daemon knows what `~` stands for.
  const isInHome = wanted.startsWith("~");
  const expanded = useCompletions(wanted, isInHome);
  const cwd = isInHome ? (expanded.isPlaceholderData ? "" : (expanded.data?.path ?? "")) : wanted;
  const project = useProject(cwd.startsWith("/") ? cwd : null);
  const isAmbiguous = (one: string) =>
    directories.some((other) => other !== one && baseName(other) === baseName(one));
  return {
    cwd,
    project: project.data,
    isLoading: project.isLoading,
    field: picked === ELSEWHERE && <DirectoryField value={typed} onChange={setTyped} />,
    picker: directories.length > 0 && (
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
    ),
  };
}

/** The agent that a new task goes to. */
export function useAgent(form: string, node: string | undefined) {
  const { data: agents = [], isSuccess } = useAgents();
  const ready = agents.filter((one) => mayRunOn(node, one));
  const [chosen, choose] = useField(form, "agent", lastUsed.get().agent);
  const agent = ready.find(({ name }) => name === chosen) ?? ready.find((one) => one.default);
  return {
    agent: agent?.name,
    ready: ready.map(({ name }) => name),
    picker: (
      <Picker
        label="Agent"
        icon={Bot}
        value={agent?.name ?? ""}
        options={[
          ...(agent
            ? []
            : [
                {
                  id: "",
                  name: isSuccess ? "Choose an agent" : "Loading agents…",
                  isDisabled: true,
                },
              ]),
          ...agents.map((one) => ({
            id: one.name,
            name: ready.includes(one) ? one.name : `${one.name} (not installed)`,
            isDisabled: !ready.includes(one),
          })),
        ]}
        onChange={choose}
      />
    ),
  };
}
