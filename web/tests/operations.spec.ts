import { chmodSync, readFileSync } from "node:fs";
import { join } from "node:path";
import AxeBuilder from "@axe-core/playwright";
import type { Page } from "@playwright/test";
import { button, expect, test } from "./support/fixtures";
import type { Hostler } from "./support/Hostler";

const progress = (page: Page) => page.getByRole("region", { name: "Progress", exact: true });
const inProgress = (page: Page) => page.getByRole("region", { name: "In progress" });
const holdAt = (path: string) => `until [ -e ${path} ]; do sleep 0.05; done`;

async function finishedWithHeldCheck(hostler: Hostler) {
  const check = hostler.gate("check");
  hostler.write("shop/.hostler.toml", `check = "echo checking now; ${holdAt(check.path)}"`);
  await hostler.cli(["run", "--trust", "--name", "greet", "write greeting.txt hello"]);
  return check;
}

test("a merge's progress and result survive a reload and a restart", async ({
  page,
  hostler,
  open,
}) => {
  const check = await finishedWithHeldCheck(hostler);
  const urls: string[] = [];
  page.on("request", (request) => urls.push(request.url()));
  await open("greet");
  await button(page, "Merge").click();
  const dialog = page.getByRole("dialog");
  await button(dialog, "Merge").click();
  await expect(dialog).toContainText("Running the check");

  await page.reload();
  await expect(page.getByRole("navigation", { name: "Sessions" })).toContainText(
    "running the check",
  );
  await button(progress(page), "Details").click();
  await expect(dialog.getByRole("group", { name: "Check output" })).toHaveText(/checking now$/);
  await hostler.cli(["daemon", "restart"]);
  check.open();
  await expect(dialog.getByRole("status")).toContainText("Merged greet into main");
  expect(hostler.git(hostler.repo, "show", "main:greeting.txt")).toBe("hello");

  await page.reload();
  await expect(progress(page)).toContainText("Merged greet into main");
  await button(page, "Dismiss the result").click();
  await expect(progress(page)).toBeHidden();
  expect(urls.filter((url) => url.includes("review=true"))).toEqual([]);
});

test("a merge from the command line is shown, and can be cancelled @phone", async ({
  page,
  hostler,
  open,
}) => {
  await finishedWithHeldCheck(hostler);
  await open("greet");
  const id = await hostler.cli(["merge", "greet", "--detach"]);
  await expect(progress(page)).toContainText("Running the check");
  expect((await new AxeBuilder({ page }).analyze()).violations).toEqual([]);
  await button(progress(page), "Cancel merge").click();
  await expect(progress(page)).toBeHidden();
  expect(await hostler.api(`operations/${id}`)).toMatchObject({ status: "cancelled" });
  expect(hostler.git(hostler.repo, "ls-tree", "--name-only", "main")).toBe("README.md\n");
});

test("a merge that is refused at once says why", async ({ page, hostler, open }) => {
  await hostler.cli(["run", "--name", "busy", "write a.txt one"]);
  await hostler.cli(["send", "busy", "--detach", hostler.gate("never").wait]);
  await hostler.until("busy", "running");
  await open("busy");
  await button(page, "Merge").click();
  await button(page.getByRole("dialog"), "Merge").click();
  await expect(page.getByRole("alert")).toContainText("busy has a turn in progress");
});

test("a creation whose hook hangs is listed, and its cancel ends the hook", async ({
  page,
  hostler,
  open,
}) => {
  const [hook, pidFile] = [
    join(hostler.repo, ".git/hooks/post-checkout"),
    join(hostler.dir, "pid"),
  ];
  hostler.write(hook, `#!/bin/sh\necho $$ > ${pidFile}\n${holdAt(hostler.gate("never").path)}`);
  chmodSync(hook, 0o755);
  await open();
  const status = hostler.run("stuck", ["say hello"]).catch(({ code }) => code);
  await expect(inProgress(page)).toContainText(/Creation of stuck\s*making the worktree/);
  const readPid = () => Number(readFileSync(pidFile, "utf8"));
  await expect(() => expect(readPid()).toBeGreaterThan(0)).toPass();
  await button(page, "Cancel the creation of stuck").click();
  expect(await status).toBe(130);
  await expect(inProgress(page)).toBeHidden();
  expect(() => process.kill(readPid(), 0)).toThrow("ESRCH");
});

test("a set-up and a wait for a slot are shown with their reasons", async ({
  page,
  hostler,
  open,
}) => {
  const setup = hostler.gate("setup");
  hostler.configure({ settings: "max_running = 1" });
  hostler.write("shop/.hostler.toml", `setup = "${holdAt(setup.path)}"`);
  await hostler.run("first", ["say one"], ["--trust"]);
  await hostler.run("second", ["say two"]);
  await open("second");
  await expect(progress(page)).toContainText("Waiting for a slot: max_running is 1");
  await expect(button(progress(page), /^Cancel/)).toBeHidden();
  await page.getByRole("link", { name: "Board" }).click();
  const running = page.getByRole("region", { name: "Running" });
  await expect(running.getByRole("article").filter({ hasText: "first" })).toContainText(
    "Setting up",
  );
  await expect(running).toContainText("waiting for a slot");
  setup.open();
  await expect(running.getByRole("article")).toHaveCount(0);
  await expect(inProgress(page)).toBeHidden();
});
