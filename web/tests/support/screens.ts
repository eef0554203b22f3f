import { expect, type Page } from "@playwright/test";
import { button, promptField } from "./fixtures";
import type { Hostler } from "./Hostler";

/** Goes through every screen of the demonstration, and calls `look` on each once it is whole. */
export async function tour(page: Page, hostler: Hostler, look: (name: string) => Promise<unknown>) {
  const show = async (name: string, text: string | RegExp) => {
    await expect(page.getByText(text).filter({ visible: true }).first()).toBeVisible();
    await look(name);
  };
  const visit = (path: string) => page.goto(hostler.daemon.url + path);
  const visitSession = async (name: string, tab = "") =>
    visit(`/sessions/${(await hostler.api(`sessions/${name}`)).id}${tab}`);
  const openSidebar = async () => {
    if (await button(page, "Open the sidebar").isVisible())
      await button(page, "Open the sidebar").click();
  };

  await visit("/");
  await show("inbox", "also changes");
  await openSidebar();
  await button(page, "Settings").click();
  await show("settings", "Sign out");
  await page.getByRole("menuitem", { name: "Sign in a phone…" }).click();
  await show("phone", "Scan this");
  await page.keyboard.press("Escape");
  await button(page, "New session").click();
  await expect(page.getByRole("combobox", { name: "Base" })).toBeAttached();
  await show("new", "Save draft");
  await visit("/board");
  await show("board", "Overlaps");

  await visitSession("rate-limit");
  await expect(page.locator(".code-block .hljs-keyword").first()).toBeVisible();
  await show("session", "Plan 3/3");
  await page.keyboard.press("Control+k");
  await show("palette", "Rewind last turn");
  await page.keyboard.press("Escape");
  await page.getByRole("link", { name: /^Review/ }).click();
  await button(page, "Comment on line 5").first().click();
  await page
    .getByRole("textbox", { name: "Comment" })
    .fill("This map only grows. Drop buckets that are full again.");
  await button(page, "Save comment").click();
  await show("review", "also changes");
  await button(page, "Delete comment").click();
  await button(page, "Merge").click();
  await show("merge", "./scripts/test");

  await visitSession("upgrade-stripe");
  await show("approval", "Always allow");
  await visitSession("search-index");
  await button(page, /^Plan/).click();
  await promptField(page).fill("And use the same index for SKUs");
  await show("working", "Compare query plans");
  await visitSession("order-search", "/runs");
  await button(page, "Log of web").click();
  await show("runs", /ready on port \d/);
  await visitSession("scratch");
  await show("terminal", "Add the server");
  await page.keyboard.press("Shift+Escape");
  await page.keyboard.press("?");
  await show("shortcuts", "Leave the field");
  await visit("/archive");
  await show("archive", "old-banner");
}
