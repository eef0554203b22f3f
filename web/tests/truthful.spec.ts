// The screen claims nothing that it does not know.

import type { Page } from "@playwright/test";
import { inspect } from "./support/audit";
import { expect, test, transcript } from "./support/fixtures";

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
