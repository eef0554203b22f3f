import type { Field } from "../api/types";

/** What a field's control holds: a list for several options, and text for all else. */
export type Value = string | string[];

/** By the place of each field in the form. An agent can give a field any name, even `__proto__`. */
export type Values = Record<number, Value>;

const hasDefault = (field: Field) => field.default !== undefined && field.default !== null;

/** What a person entered, or else the field's default. */
export function currentValue(field: Field, entered: Value | undefined): Value {
  if (entered !== undefined) return entered;
  if (field.kind === "array") return Array.isArray(field.default) ? field.default.map(String) : [];
  return hasDefault(field) ? String(field.default) : "";
}

/** Whether an answer can have no value for the field. The daemon fills a default in. */
export const canBeLeftOut = (field: Field) => !field.required && !hasDefault(field);

function jsonOf(field: Field, value: Value): unknown {
  if (Array.isArray(value)) {
    const items = field.options.length > 0 ? value : value.filter((item) => item.trim());
    return items.length > 0 || hasDefault(field) ? items : undefined;
  }
  if (field.kind === "string") return value || (hasDefault(field) ? "" : undefined);
  if (!value.trim()) return undefined;
  if (field.kind === "boolean") return value === "true";
  // What is no number goes as it is, for the daemon to refuse.
  return Number.isFinite(Number(value)) ? Number(value) : value;
}

/** The `content` of an answer. */
export function contentOf(fields: Field[], values: Values): Record<string, unknown> {
  const entries = fields.map(
    (field, index) => [field.name, jsonOf(field, currentValue(field, values[index]))] as const,
  );
  return Object.fromEntries(entries.filter(([, value]) => value !== undefined));
}

/** An answer's value in the words of the form. */
export function wordsFor(value: unknown, field: Field | undefined): string {
  if (Array.isArray(value)) return value.map((item) => wordsFor(item, field)).join(", ");
  if (typeof value === "boolean") return value ? "Yes" : "No";
  return field?.options.find((option) => option.value === value)?.title ?? String(value);
}

/** The field that the daemon's refusal is about, and the sentence to show under it. */
export function complaintIn(message: string, fields: Field[]) {
  const index = fields.findIndex(({ name }) => message.startsWith(`\`${name}\` `));
  const field = fields[index];
  return field && { index, text: `This ${message.slice(field.name.length + 3)}.` };
}
