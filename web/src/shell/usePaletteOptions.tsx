import type { ReactNode } from "react";
import { bestFirst, NO_MATCH, rankOf } from "../lib/rank";
import { navigate, sessionPath } from "../lib/router";
import { useStore } from "../lib/store";
import { type Command, offered } from "../state/commands";
import { sessions } from "../state/sessions";
import { matches, projectName } from "../state/stage";
import { Keys } from "../ui/bits";
import { StatusIcon } from "../ui/Status";

const SESSIONS_SHOWN = 30;

export interface Option {
  /** Stays the same while the list changes around it. */
  key: string;
  group: string;
  label: ReactNode;
  icon: ReactNode;
  detail?: ReactNode;
  /** Running it leaves the palette open. */
  staysOpen?: boolean;
  run: () => unknown;
}

type Ranked = Option & { rank: number };

function commandOptions(group: string, commands: Command[], typed: string): Ranked[] {
  return commands
    .flatMap(({ label, icon: Icon, keys, run, actsAtOnce }) => {
      const fit = rankOf(label, typed);
      if (fit === NO_MATCH) return [];
      const rank = typed && actsAtOnce && fit > 0 ? NO_MATCH + 1 : fit;
      const detail = keys && <Keys keys={keys} />;
      return [{ key: label, group, label, icon: <Icon />, detail, run, rank }];
    })
    .sort((a, b) => a.rank - b.rank);
}

/** The commands and sessions that match. Enter takes the first, so the best fit leads. */
export function usePaletteOptions(typed: string): Option[] {
  const { app, session: own } = useStore(offered);
  const matching = useStore(sessions)?.filter((session) => matches(session, typed)) ?? [];
  const found = bestFirst(matching, typed)
    .slice(0, SESSIONS_SHOWN)
    .map((session) => ({
      key: session.id,
      group: "Sessions",
      label: session.agent_title ? (
        <>
          {session.name} <span className="faint">{session.agent_title}</span>
        </>
      ) : (
        session.name
      ),
      icon: <StatusIcon session={session} />,
      detail: <span className="faint">{projectName(session)}</span>,
      run: () => navigate(sessionPath(session.id)),
      rank: rankOf(session.name, typed),
    }));
  const commands = [
    commandOptions("This session", own, typed),
    commandOptions("Hostler", app, typed),
  ];
  // Opening a session changes nothing, so a session wins a tie.
  const groups: Ranked[][] = typed ? [found, ...commands] : [...commands, found];
  const best = (group: Ranked[]) => group[0]?.rank ?? 0;
  return groups.sort((a, b) => best(a) - best(b)).flat();
}
