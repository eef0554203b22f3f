// Setting a project up, and the less usual ways to begin work.

import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { inspect } from "./support/audit";
import { button, expect, paletteAction, promptField, test, transcript } from "./support/fixtures";
import { field } from "./support/overnight";

test("a project with no settings is offered some, which are then trusted @phone", async ({
  page,
  hostler,
  open,
}) => {
  const file = join(hostler.repo, ".hostler.toml");
  hostler.write("shop/Makefile", "test:\n\ttrue\n");
  await open();
  await field(page, "Directory").fill(hostler.repo);
  await button(page, "Set up this project").click();
  await expect(page.getByText('check = "make test"')).toBeVisible();
  expect(existsSync(file)).toBe(false);

  await button(page, "Write and trust").click();
  await expect(button(page, "Set up this project")).toBeHidden();
  expect(readFileSync(file, "utf8")).toContain('check = "make test"');
  await promptField(page).fill("say begun");
  await button(page, "Start").click();
  await expect(transcript(page)).toContainText("Turn 1 completed");
});

test("settings that differ from the proposal are not trusted", async ({ page, hostler, open }) => {
  await open();
  await field(page, "Directory").fill(hostler.repo);
  await button(page, "Set up this project").click();
  await expect(page.getByText("No tests were found, so work lands unchecked")).toBeVisible();
  hostler.write("shop/Makefile", "test:\n\ttrue\n");
  await button(page, "Write and trust").click();
  await expect(page.getByText("the file is not trusted yet")).toBeVisible();

  await promptField(page).fill("say begun");
  await button(page, "Start").click();
  await expect(page.getByRole("alert")).toContainText("make test");
  await expect(button(page, "Trust and continue")).toBeVisible();
});

test("a session gets its branch and the checkout's changes, and commits nothing", async ({
  page,
  hostler,
  open,
}) => {
  hostler.write("shop/README.md", "# Edited\n");
  await open();
  await field(page, "Directory").fill(hostler.repo);
  await field(page, "Name").fill("tidy");
  await promptField(page).fill("sh cat README.md\nwrite new.txt text");
  await button(page, "More options").click();
  await field(page, "New branch").fill("feature/tidy");
  await page.getByRole("checkbox", { name: "Bring my uncommitted changes" }).check();
  await page.getByRole("checkbox", { name: "Do not commit after each turn" }).check();
  await button(page, "Start").click();
  await expect(transcript(page)).toContainText("Edited");
  await hostler.until("tidy", "completed");
  expect(hostler.git(hostler.repo, "ls-tree", "--name-only", "feature/tidy")).toBe("README.md\n");
});

test("a first turn is cancelled at its time limit", async ({ page, hostler, open }) => {
  await open();
  await field(page, "Directory").fill(hostler.repo);
  await field(page, "Name").fill("slow");
  await promptField(page).fill(hostler.gate("never").wait);
  await button(page, "More options").click();
  await field(page, "First turn's time limit").fill("1s");
  await button(page, "Start").click();
  await expect(page.locator(".turn-end")).toBeVisible();
  expect((await hostler.api("sessions/slow")).turns?.[0]?.error?.code).toBe("timed_out");
});

test("an agent's own conversation is imported @phone", async ({ page, hostler, open }) => {
  hostler.configure({ flags: ["--list"] });
  // Once its session is deleted, only the agent knows of the conversation.
  await hostler.cli(["run", "--here", "--name", "gone", "say marmalade"]);
  await hostler.cli(["rm", "gone"]);
  await hostler.cli(["prune"]);
  await open();
  await paletteAction(page, "Import a conversation…");
  const dialog = page.getByRole("dialog");
  await field(dialog, "Directory").fill(hostler.repo);
  await button(dialog, "List conversations").click();
  await dialog.getByRole("radio", { name: "say marmalade" }).check();
  await field(dialog, "Name").fill("jam");
  await inspect(page, "import");
  await button(dialog, "Import").click();
  await expect(transcript(page)).toContainText("say marmalade");
  expect((await hostler.api("sessions/jam")).agent).toBe("scripted");
});

test("a workspace's work goes on in another conversation or session @phone", async ({
  page,
  hostler,
  open,
}) => {
  await hostler.cli(["run", "--name", "first", "say hello"]);
  const before = await hostler.api("sessions/first");
  hostler.onPrompt("Go on", ["say Going on."]);
  const continueIn = async (way: RegExp) => {
    await open("first");
    await expect(transcript(page)).toContainText("Turn 1 completed");
    await paletteAction(page, "Continue in this workspace…");
    const dialog = page.getByRole("dialog");
    await promptField(dialog).fill("Go on");
    await dialog.getByRole("radio", { name: way }).check();
    await inspect(page, "continue");
    await button(dialog, "Continue").click();
    await expect(dialog).toBeHidden();
    const id = new URL(page.url()).pathname.split("/")[2] ?? "";
    await hostler.until(id, "completed");
    return hostler.api(`sessions/${id}`);
  };

  const fresh = await continueIn(/new conversation/);
  expect(fresh.id).toBe(before.id);
  expect(fresh.conversation_id).not.toBe(before.conversation_id);

  const beside = await continueIn(/of its own/);
  expect(beside.id).not.toBe(before.id);
  expect(beside.workspace.path).toBe(before.workspace.path);
  expect(beside.conversation_id).not.toBe(fresh.conversation_id);

  const successor = await continueIn(/takes over/);
  expect(successor.id).not.toBe(before.id);
  expect(successor.conversation_id).toBe(fresh.conversation_id);
});

test("a session starts in a subdirectory @phone", async ({ page, hostler, open }) => {
  hostler.write("shop/api/index.ts", "");
  hostler.git(hostler.repo, "add", ".");
  hostler.git(hostler.repo, "commit", "--message", "Add the API");
  await open();
  await field(page, "Directory").fill(hostler.repo);
  await field(page, "Name").fill("inside");
  await page.getByText("More options").click();
  await field(page, "Subdirectory to start in").fill("api");
  await promptField(page).fill("write new.txt text");
  await button(page, "Start").click();
  await expect(transcript(page)).toContainText("Turn 1 completed");
  expect(await hostler.cli(["diff", "inside"])).toContain("api/new.txt");
});
