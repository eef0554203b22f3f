// Whatever was typed or picked survives a reload and a closed dialog.

import type { Page } from "@playwright/test";
import { button, expect, promptField, sessionAction, test, transcript } from "./support/fixtures";
import { preferLocalBundle } from "./support/localBundle";

const picker = (scope: Pick<Page, "getByRole">, name: string) =>
  scope.getByRole("combobox", { name, exact: true });

test("a picked model, mode and policy survive a reload", async ({ page, hostler, open }) => {
  await hostler.cli(["run", "--name", "tuned", "say hello"]);
  await open("tuned");
  const picks = { Model: "small", Mode: "plan", Approvals: "edits" };
  await picker(page, "Approvals").selectOption(picks.Approvals);
  await expect(picker(page, "Approvals")).toHaveValue(picks.Approvals);
  await picker(page, "Model").selectOption(picks.Model);
  await picker(page, "Mode").selectOption(picks.Mode);
  await page.reload();
  for (const [name, value] of Object.entries(picks)) {
    await expect(picker(page, name)).toHaveValue(value);
  }
  await expect(picker(page, "Model")).toHaveAccessibleDescription(/with the next prompt/);

  await promptField(page).fill("settings");
  await button(page, "Send").click();
  await expect(transcript(page)).toContainText("mode=plan model=small");
  await expect(picker(page, "Model")).not.toHaveAccessibleDescription(/with the next prompt/);
});

test("New session keeps its choices until it has started one", async ({ page, hostler, open }) => {
  const library = hostler.makeRepo("library", { "README.md": "# Library\n" });
  hostler.git(hostler.repo, "branch", "next");
  await hostler.cli(["run", "--name", "earlier", "--agent", "other", "say hello"]);
  await hostler.api("sessions", { name: "elsewhere", cwd: library, prompt: "say hi", draft: true });
  await open("earlier");
  const dialog = page.getByRole("dialog");
  const name = dialog.getByRole("textbox", { name: "Name" });
  const picks = { Agent: "other", Base: "next", Approvals: "deny", Model: "small" };
  await button(page, "New session").click();
  await promptField(dialog).fill("settings");
  await name.fill("kept");
  for (const [label, value] of Object.entries(picks))
    await picker(dialog, label).selectOption(value);
  await button(dialog, "Close").click();

  await page.getByRole("link", { name: /elsewhere/ }).click();
  await page.reload();
  await button(page, "New session").click();
  for (const [label, value] of Object.entries({ ...picks, Project: hostler.repo })) {
    await expect(picker(dialog, label)).toHaveValue(value);
  }
  await button(dialog, "Start").click();
  await expect(transcript(page)).toContainText("model=small");
  expect(await hostler.api("sessions/kept")).toMatchObject({
    agent: "other",
    approve: "deny",
    workspace: { repos: [{ target: "next" }] },
  });

  await button(page, "New session").click();
  await expect(name).toHaveValue("");
  await expect(picker(dialog, "Approvals")).toHaveValue("");
});

test("other dialogs keep their fields, until Cancel", async ({ page, hostler, open }) => {
  await hostler.run("asker", ["ask"]);
  await open("asker");
  const dialog = page.getByRole("dialog");
  const [reason, tokens] = [
    page.getByLabel("Reason"),
    dialog.getByRole("textbox", { name: "Tokens" }),
  ];
  await button(page, "Deny with a reason…").click();
  await reason.fill("not on a Friday");
  await sessionAction(page, "Usage and budget…");
  await tokens.fill("3m");
  await button(dialog, "Close").click();
  await sessionAction(page, "Hand off…");
  await dialog.getByRole("radio", { name: /^shell/ }).check();

  await page.reload();
  await button(page, "Finish the reason…").click();
  await expect(reason).toHaveValue("not on a Friday");
  await sessionAction(page, "Hand off…");
  await expect(dialog.getByRole("radio", { name: /^shell/ })).toBeChecked();
  await button(dialog, "Close").click();
  await sessionAction(page, "Usage and budget…");
  await expect(tokens).toHaveValue("3m");
  await expect(dialog).toContainText("Not saved yet");
  await button(dialog, "Cancel").click();
  await sessionAction(page, "Usage and budget…");
  await expect(tokens).toHaveValue("");
});

test("two tabs share a draft's attachments", async ({ page, context, hostler, open }) => {
  await hostler.cli(["run", "--name", "shared", "say hello"]);
  await open("shared");
  const second = await context.newPage();
  await preferLocalBundle(second);
  await second.goto(page.url());
  await expect(promptField(second)).toBeVisible();
  const attach = (tab: Page, name: string) =>
    tab
      .locator("input[type=file]")
      .setInputFiles({ name, mimeType: "text/plain", buffer: Buffer.from(name) });
  await attach(page, "one.txt");
  await expect(button(second, "Remove one.txt")).toBeVisible();
  await attach(second, "two.txt");
  await expect(button(page, "Remove two.txt")).toBeVisible();

  await button(second, "Send").click();
  await expect(button(page, /^Remove/)).toHaveCount(0);
  expect(await hostler.api("sessions/shared/turns/2/prompt")).toMatchObject([
    { resource: { text: "one.txt" } },
    { resource: { text: "two.txt" } },
  ]);
});

test("a dismissal is the daemon's, and can be undone", async ({ page, hostler, open }) => {
  await hostler.cli(["run", "--name", "done", "say all finished"]);
  await open();
  const item = page.getByRole("article", { name: "done" });
  await button(item, "Dismiss").click();
  await expect(item).toBeHidden();
  expect(await hostler.api("sessions/done")).toMatchObject({ dismissed: true });
  await button(page, "Undo").click();
  await expect(item).toBeVisible();
});
