import type { Session } from "../api/types";
import { useStore } from "../lib/store";
import { sessions } from "./sessions";

/** The sessions of a project that another can wait for: those whose branch has yet to be merged. */
export function useUnmerged(project: string | null | undefined): Session[] {
  const isUnmerged = ({ placement, workspace, reviews }: Session) =>
    Boolean(project) &&
    placement.project === project &&
    workspace.worktree &&
    !reviews &&
    !workspace.repos.some(({ landed }) => landed);
  return useStore(sessions)?.filter(isUnmerged) ?? [];
}

export const namesNeeded = ({ needs }: Session) => needs.map(({ name }) => name).join(" and ");
