import type { Page } from "@playwright/test";
import { update } from "./Hostler";

/** Passes once the file `answer` holds 42. */
export const UNTIL = 'echo the answer is $(cat answer); test "$(cat answer)" = 42';
/** In the prompt of each round after the first. */
export const NOT_MET = "The goal is not met yet";
export const REVIEW = "Review the work of";

/** A script line that reports the conversation's cost so far. */
export const costing = (amount: number) =>
  update("usage_update", { used: 1, size: 9, cost: { amount, currency: "USD" } });

/** A script line that ends the turn, which has used this many tokens. */
export function using(tokens: number): string {
  const usage = { totalTokens: tokens, inputTokens: tokens, outputTokens: 0 };
  return `end ${JSON.stringify({ stopReason: "end_turn", usage })}`;
}

export const verdict = (review: object) => `mcp submit_review ${JSON.stringify(review)}`;

type Scope = Pick<Page, "getByRole">;

export const region = (scope: Scope, name: string) =>
  scope.getByRole("region", { name, exact: true });
export const field = (scope: Scope, name: string) =>
  scope.getByRole("textbox", { name, exact: true });
export const choose = (scope: Scope, name: string, label: string) =>
  scope.getByRole("combobox", { name, exact: true }).selectOption({ label });

/** Follows a link of the sidebar, which on a phone is a drawer. */
export async function goTo(page: Page, name: string): Promise<void> {
  const drawer = page.getByRole("button", { name: "Open the sidebar" });
  if (await drawer.isVisible()) await drawer.click();
  await page.getByRole("navigation", { name: "Pages" }).getByRole("link", { name }).click();
}
