import type { Choices, SessionEvent } from "../api/types";

export type Offer = Choices & { key: string; name: string };

/** The settings that an `options` or a `settings` event offers, the model and the mode among them. */
export function offersIn(event: SessionEvent | undefined): Offer[] {
  if (event?.kind === "settings") return event.settings;
  if (event?.kind !== "options") return [];
  const { model, mode } = event;
  return [
    ...(model ? [{ ...model, key: "model", name: "Model" }] : []),
    ...(mode ? [{ ...mode, key: "mode", name: "Mode" }] : []),
  ];
}
