import { Trash2 } from "lucide-react";
import { api, data } from "../api/client";
import { listSessions } from "../api/queries";
import { refresh } from "../api/queryClient";
import { plural } from "../lib/format";
import { useForce } from "../session/useForce";
import { useRemoved } from "../state/archived";
import { FormDialog } from "../ui/Dialog";
import { toast } from "../ui/Toasts";
import { SessionNames } from "./SessionNames";

export function PruneDialog() {
  const named = useRemoved().data ?? [];
  const force = useForce("Delete unmerged work too");
  const prune = async (isForced: boolean) => {
    // The daemon deletes every removed session, so none may be missing from the dialog.
    const removed = await listSessions({ shelf: "removed" });
    if (removed.some(({ id }) => !named.some((one) => one.id === id))) {
      throw new Error("another session has just been removed, so read the list again");
    }
    const pruned = await data(api.POST("/v1/prune", { body: { force: isForced } }));
    toast(`Deleted ${plural(pruned.length, "session")} for good.`);
  };
  return (
    <FormDialog
      title="Delete removed sessions"
      action={`Delete ${plural(named.length, "session")}`}
      icon={Trash2}
      isDangerous
      isIncomplete={named.length === 0}
      onSubmit={() => force.run(prune).finally(() => refresh(["archive"]))}
    >
      <SessionNames sessions={named} />
      <p className="muted">Their transcripts and their kept work go too. This cannot be undone.</p>
      {force.checkbox}
    </FormDialog>
  );
}
