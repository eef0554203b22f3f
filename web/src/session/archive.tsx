import { Archive } from "lucide-react";
import { api, data, on } from "../api/client";
import type { Session } from "../api/types";
import { hasRunningGoal } from "../state/goals";
import { isWorking } from "../state/stage";
import { Output } from "../text/Output";
import { FormDialog, openDialog } from "../ui/Dialog";
import { toast } from "../ui/Toasts";
import { restore } from "./actions";

/** It asks first only if something would be lost that restoring cannot bring back. */
export async function archive(session: Session): Promise<void> {
  const call = (dry_run: boolean) =>
    data(api.POST("/v1/sessions/{id}/archive", { ...on(session.id), body: { dry_run } }));
  const carryOut = async () => {
    await call(false);
    toast(`Archived \`${session.name}\`.`, { undo: () => restore(session.id) });
  };
  const { ignored } = await call(true);
  if (ignored.length === 0 && !isWorking(session) && !hasRunningGoal(session)) return carryOut();
  openDialog(
    <FormDialog
      title={`Archive ${session.name}`}
      action="Archive"
      icon={Archive}
      isDangerous
      onSubmit={carryOut}
    >
      <p className="muted">
        The session and its services are stopped. Its work is kept, and can be restored.
      </p>
      {ignored.length > 0 && (
        <>
          <p>These are ignored by git, and are deleted with the worktree:</p>
          <Output text={ignored.join("\n")} label="Files to be deleted" />
        </>
      )}
    </FormDialog>,
  );
}
