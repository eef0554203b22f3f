import { useQuery } from "@tanstack/react-query";
import { Archive, Trash2 } from "lucide-react";
import { api, data, failureOf, on } from "../api/client";
import { listSessions } from "../api/queries";
import { plural } from "../lib/format";
import { remove } from "../session/actions";
import { archiveNow, IgnoredFiles, ignoredFilesOf } from "../session/archive";
import type { Command } from "../state/commands";
import { conditionOf } from "../state/stage";
import { FormDialog, openDialog } from "../ui/Dialog";
import { toast } from "../ui/Toasts";
import { Nothing } from "../ui/Unknown";
import { SessionNames } from "./SessionNames";

const WAYS = [
  {
    action: "Archive",
    done: "Archived",
    icon: Archive,
    effect: "Their worktrees are deleted. They keep their branches, and can be restored.",
    run: archiveNow,
  },
  {
    action: "Remove",
    done: "Removed",
    icon: Trash2,
    effect:
      "Their worktrees and branches are deleted. You can restore them from Archive, until you delete them there for good.",
    run: (id: string) => remove(id, false),
  },
];

/** For the project with this placement key, or with none for every project. */
export function clearMergedCommands(placement?: string): Command[] {
  return WAYS.map((way) => ({
    label: `${way.action} merged sessions…`,
    icon: way.icon,
    run: () => openDialog(<ClearMergedDialog way={way} placement={placement} />),
  }));
}

/** It has the worktrees read now, since one may have been edited by hand after its merge. */
async function listMergedAndIdle(placement?: string) {
  const merged = (await listSessions({ review: true })).filter(
    (session) =>
      conditionOf(session) === "merged" &&
      !session.activity &&
      (!placement || session.placement.key === placement),
  );
  const serves = await Promise.all(merged.map(({ id }) => hasRunningService(id)));
  return merged.filter((_, index) => !serves[index]);
}

async function hasRunningService(id: string): Promise<boolean> {
  const services = await data(api.GET("/v1/sessions/{id}/services", on(id)));
  return services.some(({ status }) => status === "running");
}

async function preview(placement?: string) {
  const sessions = await listMergedAndIdle(placement);
  const ignored: string[] = [];
  for (const { id, name } of sessions) {
    ignored.push(...(await ignoredFilesOf(id)).map((file) => `${name}: ${file}`));
  }
  return { sessions, ignored };
}

function ClearMergedDialog({ way, placement }: { way: (typeof WAYS)[number]; placement?: string }) {
  const { data: shown, ...query } = useQuery({
    queryKey: ["merged", placement],
    queryFn: () => preview(placement),
  });
  const named = shown?.sessions ?? [];
  const clear = async () => {
    // A session that has had a prompt since the dialog opened must not be stopped.
    const stillIdle = new Set((await listMergedAndIdle(placement)).map(({ id }) => id));
    const kept: string[] = [];
    for (const { id, name } of named) {
      if (!stillIdle.has(id)) kept.push(`${name}: it is no longer merged and idle`);
      else await way.run(id).catch((error) => kept.push(`${name}: ${failureOf(error).message}`));
    }
    const count = named.length - kept.length;
    if (count > 0) toast(`${way.done} ${plural(count, "session")}.`);
    if (kept.length === 0) return;
    await query.refetch();
    throw new Error([`left out ${plural(kept.length, "session")}`, ...kept].join("\n"));
  };
  return (
    <FormDialog
      title={`${way.action} merged sessions`}
      action={named.length > 0 ? `${way.action} ${plural(named.length, "session")}` : way.action}
      icon={way.icon}
      isDangerous
      isIncomplete={named.length === 0}
      onSubmit={clear}
    >
      {shown?.sessions.length ? (
        <>
          <SessionNames sessions={named} />
          <p className="muted">{way.effect}</p>
          <IgnoredFiles files={shown.ignored} />
        </>
      ) : (
        <Nothing isRead={Boolean(shown)} error={query.error}>
          <p>No session is merged and idle.</p>
        </Nothing>
      )}
    </FormDialog>
  );
}
