import type { Session, Turn } from "../api/types";

/** Whether the agent worked on it as a turn of its own, so that it has changes to show or rewind. */
export const hasRun = (turn: Turn) => turn.delivered && !turn.steered_into;

/** Whether what it says is a program's output, and not an agent's Markdown. */
export const printsOutput = ({ agent, runtime, runs }: Session) =>
  agent === "shell" || (runtime === "pty" && !runs?.at(-1)?.takeover);

export const turnTitle = (turn: Turn) =>
  turn.origin === "agent" ? "The agent's own work" : turn.title;

/** Turns come in order of number, but a retry or an interruption goes ahead of the queue. */
export function inRunOrder(turns: Session["turns"]): Turn[] {
  const ordered: Turn[] = [];
  for (const turn of turns ?? []) ordered.splice(placeOf(turn, ordered), 0, turn);
  return ordered;
}

function placeOf({ ahead_of, retry_of }: Turn, ordered: Turn[]): number {
  const find = (number: number) => ordered.findLastIndex((other) => other.number === number);
  const overtaken = ahead_of ? find(ahead_of) : -1;
  if (overtaken >= 0) return overtaken;
  if (!retry_of) return ordered.length;
  let place = find(retry_of) + 1;
  // These did not wait for the failure to be dealt with.
  while (ordered[place]?.origin === "agent" || ordered[place]?.steered_into) place += 1;
  return place;
}
