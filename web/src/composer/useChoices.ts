import { useState } from "react";
import type { Session } from "../api/types";

/** The settings that go with the next prompt, by key. The model and the mode are among them. */
export function useChoices(session: Session) {
  const inForce = new Map(Object.entries(session.settings ?? {}));
  const [chosen, setChosen] = useState(new Map<string, string>());
  const [seen, setSeen] = useState({ inForce, agent: session.agent });

  // A choice that the agent has taken would undo a later change, if it were sent again.
  const hasChanged = (key: string) => inForce.get(key) !== seen.inForce.get(key);
  if (seen.agent !== session.agent || [...inForce.keys()].some(hasChanged)) {
    const isSpent = (key: string) =>
      seen.agent !== session.agent || (hasChanged(key) && inForce.get(key) === chosen.get(key));
    setChosen(new Map([...chosen].filter(([key]) => !isSpent(key))));
    setSeen({ inForce, agent: session.agent });
  }

  return {
    settings: Object.fromEntries(chosen),
    valueFor: (key: string) => chosen.get(key) ?? inForce.get(key),
    choose: (key: string, value: string) => setChosen((all) => new Map(all).set(key, value)),
    drop: (key: string) => setChosen((all) => new Map([...all].filter(([other]) => other !== key))),
    clear: () => setChosen(new Map()),
  };
}

export type ChosenSettings = ReturnType<typeof useChoices>;
