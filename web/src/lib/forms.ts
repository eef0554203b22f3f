// What is typed or picked in a form. It outlasts a closed dialog and a reload, until it is sent.

import { saved } from "./saved";
import { useStore } from "./store";

const storeOf = (form: string) => saved<Record<string, unknown>>(`form.${form}`, {});

export function setField(form: string, field: string, value: unknown): void {
  storeOf(form).update((fields) => ({ ...fields, [field]: value }));
}

/** As `useState`, for a value that JSON can hold. It is `fallback` until it is set. */
export function useField<T>(form: string, field: string, fallback: T): [T, (value: T) => void] {
  const value = useStore(storeOf(form))[field] as T | undefined;
  return [value ?? fallback, (value) => setField(form, field, value)];
}

export const clearForm = (form: string) => storeOf(form).set({});

/** As `useField`, for several fields at once. */
export function useFields<Fields extends object>(form: string, fallbacks: Fields) {
  const store = storeOf(form);
  const change = (fields: Partial<Fields>) => store.update((old) => ({ ...old, ...fields }));
  return [{ ...fallbacks, ...useStore(store) } as Fields, change] as const;
}
