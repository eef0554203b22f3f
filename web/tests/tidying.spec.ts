// Archiving, removing and deleting sessions.

import type { Page } from "@playwright/test";
import { inspect } from "./support/audit";
import { button, expect, paletteAction, sessionAction, test } from "./support/fixtures";
import type { Hostler } from "./support/Hostler";
import { goTo, region } from "./support/overnight";

const named = (page: Page) => page.getByRole("dialog").getByRole("listitem");

async function merged(hostler: Hostler, name: string, ...script: string[]): Promise<void> {
  await hostler.cli(["run", "--name", name, [`write ${name}.txt text`, ...script].join("\n")]);
  await hostler.cli(["merge", name]);
  await expect.poll(async () => (await hostler.api(`sessions/${name}`)).activity).toBeFalsy();
}

async function namesOn(hostler: Hostler, shelf: string): Promise<string[]> {
  const { items } = await hostler.api<{ items: { name: string }[] }>(`sessions?shelf=${shelf}`);
  return items.map(({ name }) => name);
}

test("merged sessions are named, and archived unless they have resumed @phone", async ({
  page,
  hostler,
  open,
}) => {
  await merged(hostler, "done", "write .gitignore secret.env", "write secret.env key");
  await merged(hostler, "resumed");
  await merged(hostler, "serves");
  await hostler.cli(["service", "start", "serves", "dev", "--", "sleep", "600"]);
  await hostler.cli(["run", "--name", "unmerged", "write other.txt text"]);
  await open();
  await goTo(page, "Board");
  await button(page, "Clear merged sessions").click();
  await page.getByRole("menuitem", { name: "Archive merged sessions…" }).click();
  await expect(named(page)).toHaveText(["resumed shop", "done shop"]);
  await expect(page.getByRole("dialog")).toContainText("done: secret.env");

  await hostler.cli(["send", "--detach", "resumed", hostler.gate("never").wait]);
  await hostler.until("resumed", "running");
  await button(page, "Archive 2 sessions").click();
  await expect(page.getByRole("alert")).toContainText("resumed: it is no longer merged and idle");
  expect(await namesOn(hostler, "archived")).toEqual(["done"]);
  expect((await hostler.api("sessions/resumed")).status).toBe("running");
});

test("removed sessions are restored, or deleted for good @phone", async ({
  page,
  hostler,
  open,
}) => {
  for (const name of ["one", "two"]) await merged(hostler, name);
  await open();
  await paletteAction(page, "Remove merged sessions…");
  await button(page, "Remove 2 sessions").click();
  await expect(page.getByRole("dialog")).toBeHidden();
  expect(hostler.git(hostler.repo, "branch", "--list", "hostler/*")).toBe("");

  await goTo(page, "Archive");
  await button(region(page, "Removed"), "Restore one").click();
  await expect(region(page, "Removed").getByRole("link")).toHaveText(["two"]);
  await inspect(page, "removed");
  await button(page, "Delete for good…").click();
  await expect(named(page)).toHaveText(["two shop"]);
  await inspect(page, "prune");
  await button(page, "Delete 1 session").click();
  await expect(page.getByText("Nothing is archived")).toBeVisible();
  expect(await namesOn(hostler, "removed")).toEqual([]);
  expect(await namesOn(hostler, "current")).toEqual(["one"]);
});

test("unmerged work is removed only after a refusal and a tick @phone", async ({
  page,
  hostler,
  open,
}) => {
  await hostler.cli(["run", "--name", "draft", "write a.txt text"]);
  await open("draft");
  await sessionAction(page, "Remove…");
  const dialog = page.getByRole("dialog");
  await button(dialog, "Remove").click();
  await expect(dialog.getByRole("alert")).toContainText("“Remove it with its unmerged work”");
  expect(await namesOn(hostler, "current")).toEqual(["draft"]);
  await dialog.getByRole("checkbox").check();
  await inspect(page, "remove");
  await button(dialog, "Remove").click();
  await expect(dialog).toBeHidden();
  expect(await namesOn(hostler, "removed")).toEqual(["draft"]);
});
