import { useEffect } from "react";
import type { Session } from "../api/types";
import { saved } from "../lib/saved";
import { useStore } from "../lib/store";

interface Choice {
  key: string;
  value: string;
  /** The agent that offered it, and the value that was in force then. */
  agent: string;
  over?: string;
  /** The latest turn that it was sent with. */
  turn?: number;
}

/** A choice that the agent has taken would undo a later change, if it were sent again. */
function isSpent({ key, value, agent, over, turn }: Choice, session: Session): boolean {
  const inForce = new Map(Object.entries(session.settings ?? {})).get(key);
  const sentWith = session.turns?.find(({ number }) => number === turn);
  const hasRun = Boolean(sentWith?.delivered && sentWith.ended_at);
  return agent !== session.agent || (inForce === value && over !== value) || hasRun;
}

/** The settings that go with the next prompt, by key. The model and the mode are among them. */
export function useChoices(session: Session) {
  const store = saved<Choice[]>(`choices.${session.id}`, []);
  const kept = useStore(store);
  const chosen = kept.filter((choice) => !isSpent(choice, session));
  useEffect(() => {
    if (chosen.length < kept.length) store.set(chosen);
  });
  const inForce = new Map(Object.entries(session.settings ?? {}));
  const values = new Map(chosen.map(({ key, value }) => [key, value]));
  const without = (key: string) => store.get().filter((choice) => choice.key !== key);

  return {
    settings: Object.fromEntries(values),
    valueFor: (key: string) => values.get(key) ?? inForce.get(key),
    isPending: (key: string) => values.has(key) && values.get(key) !== inForce.get(key),
    choose: (key: string, value: string) =>
      store.set([...without(key), { key, value, agent: session.agent, over: inForce.get(key) }]),
    drop: (key: string) => store.set(without(key)),
    /** Notes that `settings` went with this turn. What has been picked since then still waits. */
    markSent: (turn: number) =>
      store.update((all) =>
        all.map((one) => (values.get(one.key) === one.value ? { ...one, turn } : one)),
      ),
  };
}

export type ChosenSettings = ReturnType<typeof useChoices>;
