export const NO_MATCH = 5;

/** How well `name` fits what is typed. 0 is the name itself, and a higher number is worse. */
export function rankOf(name: string, typed: string): number {
  const [own, wanted] = [name.toLowerCase().replace(/…$/, ""), typed.trim().toLowerCase()];
  if (own === wanted) return 0;
  if (own.startsWith(wanted)) return 1;
  if (own.split(/[^\p{L}\p{N}]+/u).some((word) => word.startsWith(wanted))) return 2;
  if (own.includes(wanted)) return 3;
  return wanted.split(/\s+/).every((word) => own.includes(word)) ? 4 : NO_MATCH;
}

/** The best fit first. Equals keep their order. */
export function bestFirst<T extends { name: string }>(items: T[], typed: string): T[] {
  return items.toSorted((a, b) => rankOf(a.name, typed) - rankOf(b.name, typed));
}
