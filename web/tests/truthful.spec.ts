// The screen claims nothing that it does not know.

import type { Page } from "@playwright/test";
import { inspect } from "./support/audit";
import { button, expect, promptField, sessionAction, test, transcript } from "./support/fixtures";
import { update } from "./support/Hostler";

const goTo = (page: Page, name: string) =>
  page.getByRole("navigation", { name: "Pages" }).getByRole("link", { name }).click();

test("no page says that there is nothing while it loads", async ({ page, hostler, open }) => {
  await hostler.run("later", ["say hello"], ["--draft"]);
  await open();
  const main = page.getByRole("main");
  await page.route("**/v1/**", () => {});
  const paths = ["", "board", "archive", "schedules", "usage", "nodes"];
  for (const path of [...paths, "sessions/later", "attempts/later"]) {
    await page.goto(`${hostler.daemon.url}/${path}`);
    await expect(main, path).toContainText("Loading…");
    await expect(main, path).not.toContainText(/nothing|none|\b0\b/i);
  }
  await page.getByRole("searchbox").fill("zzz");
  await expect(page.getByRole("navigation", { name: "Sessions" })).toHaveText("Loading…");
  await page.keyboard.press("Control+k");
  await page.keyboard.type("zzz");
  await expect(page.getByRole("dialog")).toHaveText("Loading…");
});

test("no page says that there is nothing while Hostler is away", async ({
  page,
  hostler,
  open,
}) => {
  await hostler.run("work", ["sleep 100"]);
  await open();
  const main = page.getByRole("main");
  await expect(main).toContainText("Nothing needs you");
  process.kill(hostler.daemon.pid, "SIGKILL");
  for (const name of ["Schedules", "Usage", "Archive", "Needs you"]) {
    await goTo(page, name);
    await expect(main, name).toContainText("Not known until Hostler answers.");
    await expect(main, name).not.toContainText(/nothing|none/i);
  }
  await inspect(page, "offline");
  await hostler.cli(["ls"]);
  await expect(main).toContainText("Nothing needs you");
});

test("a stricter policy holds for the turn that is running", async ({ page, hostler, open }) => {
  const next = hostler.gate("next");
  await hostler.run("bold", ["ask", next.wait, "ask"], ["--approve", "all"]);
  await open("bold");
  await expect(transcript(page)).toContainText("permission: allow");
  const policy = page.getByRole("combobox", { name: "Approvals" });
  await policy.selectOption("deny");
  // It shows the daemon's policy, and so never one that is still on its way.
  await expect(policy).toHaveValue("deny");
  next.open();
  await expect(transcript(page)).toContainText("permission: reject");
});

test("after a hand-off, nothing of the old agent is on offer", async ({ page, hostler, open }) => {
  const availableCommands = [{ name: "review", description: "Look" }];
  await hostler.run("passed", [update("available_commands_update", { availableCommands })]);
  await hostler.until("passed", "completed");
  await open("passed");
  const settings = page.getByRole("combobox", { name: /^Model?$/ });
  const commands = page.getByRole("listbox", { name: "Slash commands" });
  await settings.first().selectOption("small");
  await promptField(page).fill("/");
  await expect(commands).toBeVisible();
  await sessionAction(page, "Hand off…");
  await page.getByRole("radio", { name: /^shell/ }).check();
  await button(page.getByRole("dialog"), "Hand off").click();
  await expect(settings).toHaveCount(0);
  await expect(commands).toBeHidden();

  await promptField(page).fill("echo taken over");
  await button(page, "Send").click();
  await expect(transcript(page)).toContainText("Turn 2 completed");
  expect((await hostler.api("sessions/passed")).model).toBeFalsy();
});

test("an agent that gives up, or speaks after a merge, reaches Needs you", async ({
  page,
  hostler,
  open,
}) => {
  await hostler.cli(["run", "--name", "landed", "write a.txt one"]);
  await hostler.cli(["merge", "landed"]);
  // Codex ends its turn as cancelled when it is denied.
  await hostler.run("denied", ["ask", "end cancelled"]);
  await open();
  const waiting = page.getByRole("region", { name: "Waiting for your reply" });
  const item = (name: string) => waiting.getByRole("article", { name });
  await button(page, "Reject").click();
  await expect(item("denied")).toContainText("The agent stopped its turn");
  await expect(item("landed")).toBeHidden();

  await hostler.cli(["send", "landed", "say Shall I tag it?"]);
  await expect(item("landed")).toContainText("Shall I tag it?");
  await inspect(page, "awaits-reply");
  await button(item("landed"), "Dismiss").click();
  await expect(page.getByRole("link", { name: /^Merged landed/ })).toBeVisible();
});
