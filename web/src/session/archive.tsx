import { Archive } from "lucide-react";
import { api, data, on } from "../api/client";
import type { Session } from "../api/types";
import { hasRunningGoal } from "../state/goals";
import { isWorking } from "../state/stage";
import { Output } from "../text/Output";
import { FormDialog, openDialog } from "../ui/Dialog";
import { toast } from "../ui/Toasts";
import { restore } from "./actions";

const requestArchive = (id: string, dry_run: boolean) =>
  data(api.POST("/v1/sessions/{id}/archive", { ...on(id), body: { dry_run } }));

export const archiveNow = (id: string) => requestArchive(id, false);

/** The files that would go with a session's worktree, and that restoring cannot bring back. */
export const ignoredFilesOf = async (id: string) => (await requestArchive(id, true)).ignored;

export function IgnoredFiles({ files }: { files: string[] }) {
  if (files.length === 0) return null;
  return (
    <>
      <p>These are ignored by git, and are deleted with the worktree:</p>
      <Output text={files.join("\n")} label="Files to be deleted" />
    </>
  );
}

/** It asks first only if something would be lost that restoring cannot bring back. */
export async function archive(session: Session): Promise<void> {
  const carryOut = async () => {
    await archiveNow(session.id);
    toast(`Archived \`${session.name}\`.`, { undo: () => restore(session.id) });
  };
  const ignored = await ignoredFilesOf(session.id);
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
      <IgnoredFiles files={ignored} />
    </FormDialog>,
  );
}
