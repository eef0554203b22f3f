// Merging and syncing several sessions at once.

import { inspect } from "./support/audit";
import { button, expect, paletteAction, test } from "./support/fixtures";
import { goTo } from "./support/overnight";

test("the ticked sessions are merged in order, past one that conflicts @phone", async ({
  page,
  hostler,
  open,
}) => {
  const files = { first: "same.txt", second: "same.txt", third: "other.txt", left: "left.txt" };
  for (const [name, file] of Object.entries(files)) {
    await hostler.cli(["run", "--name", name, `write ${file} ${name}`]);
  }
  await open();
  await goTo(page, "Board");
  await button(page, "Act on several").click();
  await page.getByRole("menuitem", { name: "Merge several sessions…" }).click();
  await expect(button(page.getByRole("dialog"), "Merge")).toBeDisabled();
  for (const name of ["second", "first", "third"]) {
    await page.getByRole("checkbox", { name }).check();
  }
  await inspect(page, "several");
  await button(page, "Merge 3 sessions").click();
  await expect(page.getByText("first was not merged")).toBeVisible();
  expect(hostler.git(hostler.repo, "show", "main:same.txt")).toBe("second");
  const landed = hostler.git(hostler.repo, "ls-tree", "--name-only", "main");
  expect(landed).toContain("other.txt");
  expect(landed).not.toContain("left.txt");
});

test("sessions that are merged together move the target once", async ({ page, hostler, open }) => {
  const names = ["first", "second"];
  for (const name of names) await hostler.cli(["run", "--name", name, `write ${name}.txt text`]);
  const tip = hostler.git(hostler.repo, "rev-parse", "main");
  await open();
  await paletteAction(page, "Merge several sessions…");
  for (const name of [...names, "Run one check"])
    await page.getByRole("checkbox", { name }).check();
  await button(page, "Merge 2 sessions").click();
  await expect(page.getByText("Merged second into main")).toBeVisible();
  expect(hostler.git(hostler.repo, "rev-parse", "main@{1}")).toBe(tip);
  expect(hostler.git(hostler.repo, "rev-parse", "main~2")).toBe(tip);
});

test("each of several syncs has its own result", async ({ page, hostler, open }) => {
  for (const name of ["one", "two", "ahead"]) {
    await hostler.cli(["run", "--name", name, `write ${name}.txt text`]);
  }
  await hostler.cli(["merge", "ahead"]);
  await open();
  await paletteAction(page, "Sync several sessions…");
  for (const name of ["one", "two"]) await page.getByRole("checkbox", { name }).check();
  await button(page, "Sync 2 sessions").click();
  await Promise.all(
    ["one", "two"].map((name) => expect(page.getByText(`${name} took in 1 commit`)).toBeVisible()),
  );
  expect(hostler.git(hostler.repo, "show", "hostler/two:ahead.txt")).toBe("text");
});
