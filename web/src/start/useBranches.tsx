import { GitBranch, Goal } from "lucide-react";
import type { Project } from "../api/types";
import { useField } from "../lib/forms";
import { Picker } from "../ui/bits";
import type { Source } from "./useTopic";

/** No branch can have this name. */
const IN_PLACE = ":in-place";

const named = (branches: string[]) => branches.map((id) => ({ id, name: id }));

/** Where a new session's work begins, and the branch that it is meant for. */
export function useBranches(
  form: string,
  cwd: string,
  project: Project | undefined,
  source: Source,
) {
  const none = { cwd, base: "", target: "" };
  const [chosen, choose] = useField(form, "branches", none);
  // A pull request brings both, and work on an issue needs a branch to become one.
  const { base: picked, target } = chosen.cwd === cwd && source !== "pull_request" ? chosen : none;
  const base = picked === IN_PLACE && source !== "prompt" ? "" : picked;
  const isInPlace = base === IN_PLACE;
  const usual = project?.settings?.target ?? project?.branch ?? "HEAD";
  const start = target || usual;
  const all = [...(project?.branches ?? []), ...(project?.remote_branches ?? [])];
  const pickers = project?.path && source !== "pull_request" && (
    <>
      <Picker
        label="Base"
        icon={GitBranch}
        value={base}
        options={[
          { id: "", name: start },
          ...named(all.filter((branch) => branch !== start || branch === base)),
          ...(source === "prompt" ? [{ id: IN_PLACE, name: "In place, with no worktree" }] : []),
        ]}
        onChange={(base) => choose({ cwd, base, target })}
      />
      {!isInPlace && all.length > 1 && (
        <Picker
          label="Target"
          icon={Goal}
          showsLabel
          value={target}
          options={[
            // With a base of its own, the daemon may take that for the target.
            { id: "", name: base ? "Default" : usual },
            ...named(all.filter((branch) => base || branch !== usual || branch === target)),
          ]}
          onChange={(target) => choose({ cwd, base, target })}
        />
      )}
    </>
  );
  const request = isInPlace ? { worktree: false } : { base: base || null, target: target || null };
  const lacksWorktree = isInPlace || Boolean(project && !project.path);
  return { pickers, request, isInPlace, lacksWorktree };
}
