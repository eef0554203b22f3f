import { useQuery } from "@tanstack/react-query";
import { Trash2 } from "lucide-react";
import type { Session } from "../api/types";
import { navigate, path, sessionPath } from "../lib/router";
import { FormDialog } from "../ui/Dialog";
import { toast } from "../ui/Toasts";
import { Unknown } from "../ui/Unknown";
import { remove, restore } from "./actions";
import { IgnoredFiles, ignoredFilesOf } from "./archive";
import { useForce } from "./useForce";

export function RemoveDialog({ session }: { session: Session }) {
  const { id, name } = session;
  const { data: ignored, error } = useQuery({
    queryKey: ["ignored-files", id],
    queryFn: () => (session.archived_at ? [] : ignoredFilesOf(id)),
  });
  const force = useForce("Remove it with its unmerged work");
  const carryOut = async () => {
    await force.run((isForced) => remove(id, isForced));
    toast(`Removed \`${name}\`.`, { undo: () => restore(id) });
    if (path.get().startsWith(sessionPath(id))) navigate("/");
  };
  return (
    <FormDialog
      title={`Remove ${name}`}
      action="Remove"
      icon={Trash2}
      isDangerous
      isIncomplete={!ignored}
      onSubmit={carryOut}
    >
      <p className="muted">
        The session is stopped, and its worktree and branch are deleted. You can restore it from
        Archive, until you delete it there for good.
      </p>
      {ignored ? <IgnoredFiles files={ignored} /> : <Unknown error={error} />}
      {force.checkbox}
    </FormDialog>
  );
}
