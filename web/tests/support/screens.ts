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
  await button(page, "Instructions and directories").click();
  await show("new-extras", "Further directories");
  await button(page, "Instructions and directories").click();
  await button(page, "More options").click();
  await page.getByRole("checkbox", { name: "Sandbox" }).check();
  await show("new-options", "Further hosts");
  await page.getByRole("checkbox", { name: "Sandbox" }).uncheck();
  await button(page, "More options").click();
  await page.getByRole("combobox", { name: "Project" }).selectOption({ label: "website" });
  await button(page, "Set up this project").click();
  await button(page, "Write and trust").scrollIntoViewIfNeeded();
  await show("new-setup", "Write and trust");
  await visit("/board");
  await show("board", "Overlaps");
  await button(page, "Clear merged sessions").click();
  await page.getByRole("menuitem", { name: "Archive merged sessions…" }).click();
  await show("clear-merged", "Archive 1 session");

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
  await button(page, "Deny with a reason…").click();
  await show("denial", "Deny and send");
  await visitSession("newsletter");
  await page.getByRole("radio", { name: /^Postgres/ }).check();
  await show("question", "Days until a link expires");
  await visitSession("page-speed");
  await promptField(page).fill("Leave the logo alone");
  await expect(page.getByText("This policy does not decide")).toBeVisible();
  await show("delegation", "Steered into turn 1");
  await button(page, "Instructions and directories").click();
  await show("extras", "Measure before");
  await visitSession("hero-image");
  await show("own-turn", "Open preview.example.net");
  await visitSession("changelog");
  await button(page, "Log in").click();
  await show("login", "Use the browser");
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
