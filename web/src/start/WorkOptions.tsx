import { useState } from "react";
import { useFields } from "../lib/forms";
import { Fold } from "../transcript/Fold";
import { Checkbox } from "../ui/bits";
import { Input } from "../ui/Input";

const NONE = { branch: "", dir: "", timeout: "", includesChanges: false, skipsCommits: false };

/** A new session's branch and subdirectory, its commits and its first turn's time limit. */
export function useWorkOptions(form: string, hasWorktree: boolean) {
  const [now, change] = useFields(form, NONE);
  const ofWorktree = {
    branch: now.branch.trim() || undefined,
    dir: now.dir.trim() || undefined,
    include_changes: now.includesChanges || undefined,
    auto_commit: now.skipsCommits ? false : undefined,
  };
  return {
    now,
    change,
    hasWorktree,
    needsWorktree: Object.values(ofWorktree).some((value) => value !== undefined),
    request: { timeout: now.timeout.trim() || undefined, ...(hasWorktree && ofWorktree) },
  };
}

export function WorkOptions({ options }: { options: ReturnType<typeof useWorkOptions> }) {
  const { now, change, hasWorktree } = options;
  const fields = () => (
    <div className="stack tight">
      <div className="field-pairs">
        {hasWorktree && (
          <Input
            label="New branch"
            placeholder="hostler/NAME"
            value={now.branch}
            onChange={(branch) => change({ branch })}
          />
        )}
        {hasWorktree && (
          <Input
            label="Subdirectory to start in"
            placeholder="e.g. packages/api"
            value={now.dir}
            onChange={(dir) => change({ dir })}
          />
        )}
        <Input
          label="First turn's time limit"
          placeholder="e.g. 30m"
          value={now.timeout}
          onChange={(timeout) => change({ timeout })}
        />
      </div>
      {hasWorktree && (
        <div>
          <Checkbox
            label="Bring my uncommitted changes"
            value={now.includesChanges}
            onChange={(includesChanges) => change({ includesChanges })}
          />
          <Checkbox
            label="Do not commit after each turn"
            value={now.skipsCommits}
            onChange={(skipsCommits) => change({ skipsCommits })}
          />
        </div>
      )}
    </div>
  );
  // Not derived on each render: emptying a field would fold it away under the cursor.
  const [wasFilled] = useState(options.needsWorktree || Boolean(now.timeout));
  return (
    <div className="extras">
      <Fold heading="More options" isOpen={wasFilled}>
        {fields}
      </Fold>
    </div>
  );
}
