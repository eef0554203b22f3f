import { saved } from "./saved";
import { useStore } from "./store";

const editsOf = <Fields>(name: string) => saved<Partial<Fields>>(`form.${name}`, {});

export const clearSavedForm = (name: string) => editsOf(name).set({});

/**
 * A form's fields, kept through a closed dialog and a reload until `clearSavedForm`. Only edits are
 * stored, so a field that was left alone follows its default.
 */
export function useSavedForm<Fields extends object>(name: string, defaults: Fields) {
  const edits = editsOf<Fields>(name);
  const change = (fields: Partial<Fields>) => edits.update((old) => ({ ...old, ...fields }));
  return [{ ...defaults, ...useStore(edits) } as Fields, change] as const;
}
