import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { inspect } from "./support/audit";
import { button, expect, promptField, sessionAction, test, transcript } from "./support/fixtures";
import {
  addOrigin,
  BODY,
  DESCRIBE,
  describing,
  RESOLVE,
  TITLE,
  teammatePushes,
} from "./support/team";

const FOR_ORIGIN = ["--target", "origin/main"];

test("a sync is made and undone, and a conflict goes to the agent", async ({
  page,
  hostler,
  open,
}) => {
  addOrigin(hostler);
  await hostler.cli(["run", "--name", "greet", ...FOR_ORIGIN, "write a.txt mine"]);
  const dir = (await hostler.api("sessions/greet")).workspace.path;
  teammatePushes(hostler, "b.txt", "theirs\n");
  await open("greet");
  await sessionAction(page, "Sync…");
  const dialog = page.getByRole("dialog");
  await button(dialog, "Sync").click();
  await expect(dialog.getByRole("status")).toContainText("1 commit from origin/main by a rebase");
  expect(existsSync(join(dir, "b.txt"))).toBe(true);

  await button(dialog, "Undo last sync").click();
  await expect(dialog.getByRole("status")).toContainText("is undone");
  expect(existsSync(join(dir, "b.txt"))).toBe(false);
  await dialog.getByRole("combobox", { name: "Strategy" }).selectOption("merge");
  await button(dialog, "Sync").click();
  await expect(dialog.getByRole("status")).toContainText("by a merge");
  expect(hostler.git(dir, "log", "--merges", "--oneline")).not.toBe("");

  teammatePushes(hostler, "a.txt", "theirs\n");
  await button(dialog, "Sync").click();
  await expect(dialog.getByRole("alert")).toContainText("a.txt");
  await inspect(page, "sync-conflict");
  await page.reload();
  const progress = page.getByRole("region", { name: "Progress", exact: true });
  await expect(progress).toContainText("greet was not synced");
  await button(progress, "Details").click();
  hostler.onPrompt(RESOLVE, ["ask", "write a.txt both"]);
  await button(dialog, "Have the agent resolve it").click();
  await button(dialog, "See what it asks").click();
  await button(page.getByRole("region", { name: "Approval" }), /^Allow/)
    .first()
    .click();
  await expect(progress).toContainText("after a fix");
  expect(readFileSync(join(dir, "a.txt"), "utf8").trim()).toBe("both");
  await expect(transcript(page)).toContainText("The last sync was undone");
});

test("a description is written and edited, and a merge pushes it only when told to", async ({
  page,
  hostler,
  open,
}) => {
  const origin = addOrigin(hostler);
  teammatePushes(hostler, "b.txt", "theirs\n");
  await open();
  await page.getByRole("textbox", { name: "Directory" }).fill(hostler.repo);
  await page.getByRole("combobox", { name: "Target" }).selectOption("origin/main");
  await page.getByRole("textbox", { name: "Name" }).fill("greet");
  await promptField(page).fill("write a.txt mine");
  await button(page, "Start").click();
  await expect(button(page, "Pull request")).toBeVisible();
  await hostler.until("greet", "completed");
  expect(existsSync(join((await hostler.api("sessions/greet")).workspace.path, "b.txt"))).toBe(
    true,
  );

  await page.keyboard.press("Control+k");
  await page.keyboard.type("Description");
  await page.keyboard.press("Enter");
  const dialog = page.getByRole("dialog", { name: "Description of greet" });
  const title = dialog.getByRole("textbox", { name: "Title" });
  await button(dialog, "Have the agent write it").click();
  await expect(title).toHaveValue(TITLE);
  await expect(dialog.getByRole("textbox", { name: "Description" })).toHaveValue(BODY);
  hostler.onPrompt(DESCRIBE, [describing("feat: a second try")]);
  await button(dialog, "Have it written again").click();
  await expect(title).toHaveValue("feat: a second try");

  await title.fill("feat: greet people");
  await page.reload();
  await sessionAction(page, "Description…");
  await expect(title).toHaveValue("feat: greet people");
  await inspect(page, "description");
  await title.press("Control+Enter");
  await expect(dialog).toContainText("Written by a person");
  await button(dialog, "Done").click();

  await sessionAction(page, "Merge…");
  const merge = page.getByRole("dialog");
  await expect(merge).toContainText("This merge pushes to it at once");
  await expect(button(merge, "Merge and push")).toBeDisabled();
  await inspect(page, "merge-push");
  await merge.getByRole("checkbox", { name: "Push to origin/main" }).check();
  await button(merge, "Merge and push").click();
  await expect(merge.getByRole("status")).toContainText("Merged greet into origin/main");
  expect(hostler.git(origin, "log", "-1", "--format=%B")).toContain(
    `feat: greet people\n\n${BODY}`,
  );
});

test("a merge has the agent write its message, and a push shows its hook's output", async ({
  page,
  hostler,
  open,
}) => {
  addOrigin(hostler);
  hostler.installHook("pre-push", "echo the hook has run");
  await hostler.cli(["run", "--name", "greet", "write a.txt mine"]);
  await open("greet");
  await sessionAction(page, "Push branch");
  await expect(button(transcript(page), /^Push the hook has run/)).toBeVisible();

  await sessionAction(page, "Merge…");
  const dialog = page.getByRole("dialog");
  await dialog.getByRole("checkbox", { name: "Have the agent write the message" }).check();
  await button(dialog, "Merge").click();
  await expect(dialog.getByRole("status")).toContainText("Merged greet into main");
  expect(hostler.git(hostler.repo, "log", "-1", "--format=%s").trim()).toBe(TITLE);
});
