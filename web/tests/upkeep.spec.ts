// What a session says of its cost and its failures, and the ways to get it going again.

import { existsSync, readFileSync, rmSync } from "node:fs";
import { inspect } from "./support/audit";
import { button, expect, paletteAction, sessionAction, test, transcript } from "./support/fixtures";
import { costing, goTo, region } from "./support/overnight";

test("each turn shows its own cost", async ({ page, hostler, open }) => {
  await hostler.cli(["run", "--name", "paid", costing(0.5)]);
  await hostler.cli(["send", "paid", costing(0.75)]);
  await open("paid");
  await expect(page.locator(".turn-end")).toHaveText([/\$0\.50$/, /\$0\.25$/]);
});

test("a failure's cause is on the board, and a retry can wait", async ({ page, hostler, open }) => {
  const gate = hostler.gate("failure");
  await hostler.run("broken", [gate.wait, "fail -32603 the model is overloaded"]);
  await hostler.cli(["send", "--detach", "broken", "say next"]);
  gate.open();
  await open();
  await goTo(page, "Board");
  await expect(region(page, "Needs you").locator(".reason")).toContainText("model is overloaded");

  await region(page, "Needs you").getByRole("link", { name: "broken" }).click();
  await sessionAction(page, "Retry later…");
  await page.getByLabel(/^When/).fill("2099-01-02T03:04");
  await inspect(page, "retry-later");
  await button(page, "Retry then").click();
  await expect(page.getByRole("dialog")).toBeHidden();
  const until = (await hostler.api("sessions/broken")).blocked?.until ?? "";
  expect(new Date(until)).toEqual(new Date("2099-01-02T03:04"));
});

test("the palette restarts an idle agent, and exports JSON", async ({ page, hostler, open }) => {
  await hostler.cli(["run", "--name", "idle", "say marmalade"]);
  await hostler.until("idle", "completed");
  await open("idle");
  await expect(transcript(page)).toContainText("Turn 1 completed");
  await paletteAction(page, "Restart the agent");
  await expect.poll(async () => (await hostler.api("sessions/idle")).runs?.length).toBe(2);

  const downloading = page.waitForEvent("download");
  await paletteAction(page, "Export as JSON");
  const file = await downloading;
  expect(file.suggestedFilename()).toBe("idle.json");
  expect(JSON.parse(readFileSync(await file.path(), "utf8")).session.name).toBe("idle");
});

test("a lost worktree's hint names Repair, which mends it", async ({ page, hostler, open }) => {
  await hostler.cli(["run", "--name", "lost", "write a.txt text"]);
  await hostler.until("lost", "completed");
  const { path } = (await hostler.api("sessions/lost")).workspace;
  rmSync(path, { recursive: true });
  await hostler.api("sessions?review=true");
  await open("lost");
  await expect(page.getByRole("alert")).toContainText("“Repair” makes it again");
  await button(page, "Repair").click();
  await expect(page.getByRole("alert")).toBeHidden();
  await expect.poll(() => existsSync(`${path}/a.txt`)).toBe(true);
});
