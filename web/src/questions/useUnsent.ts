import type { Question } from "../api/types";
import { saved } from "../lib/saved";
import { Store, useStore } from "../lib/store";
import type { Value, Values } from "./values";

/** A question that is answered elsewhere leaves its form behind, so the oldest are dropped. */
const MOST_FORMS = 32;

type Forms = Record<string, Values>;

const plain = saved<Forms>("answers", {});
/** Secrets stay out of the browser's storage, and so do not survive a reload. */
const secrets = new Store<Forms>({});

/** What is filled in of a question's form. Every view of the question shares it. */
export function useUnsent(session: string, question: Question) {
  const key = `${session} ${question.id}`;
  const values: Values = { ...useStore(plain)[key], ...useStore(secrets)[key] };
  const set = (index: number, value: Value) => {
    const store = question.fields?.[index]?.secret ? secrets : plain;
    store.update(({ [key]: own, ...others }) => ({
      ...Object.fromEntries(Object.entries(others).slice(1 - MOST_FORMS)),
      [key]: { ...own, [index]: value },
    }));
  };
  const forget = () => {
    for (const store of [plain, secrets]) store.update(({ [key]: _, ...others }) => others);
  };
  return { values, set, forget };
}
