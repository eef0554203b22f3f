import { existsSync } from "node:fs";
import type { Page } from "@playwright/test";
import { inspect } from "./support/audit";
import { FarNode } from "./support/FarNode";
import { button, expect, promptField, sessionAction, test, transcript } from "./support/fixtures";
import { choose, field, goTo, region } from "./support/overnight";

const nodeTag = (page: Page) => page.locator(".page-header .node-tag");

test("without nodes, nothing offers one", async ({ page, hostler, open }) => {
  await hostler.run("near", ["note"]);
  await open("near");
  await button(page, "Session actions").click();
  await expect(page.getByRole("menuitem", { name: "Move…", exact: true })).toBeHidden();
  await page.getByRole("menuitem", { name: "Fork…" }).click();
  await expect(page.getByRole("combobox", { name: "Node" })).toBeHidden();
  await button(page, "Cancel").click();
  await expect(nodeTag(page)).toBeHidden();
  await page.keyboard.type("gn");
  await expect(page.getByText("To run sessions on another machine")).toBeVisible();
  await expect(page.getByRole("link", { name: "Nodes" })).toBeHidden();
  await button(page, "Check").click();
  await expect(page.getByRole("article", { name: "local" })).toContainText("scripted");
});

test("a session starts on a node, moves and is forked @phone", async ({ page, hostler, open }) => {
  new FarNode(hostler, 'default_node = "far"\nagents.absent.command = ["no-such-agent"]');
  await open();
  await field(page, "Directory").fill(hostler.repo);
  const absent = page.getByRole("option", { name: /^absent/ });
  await expect(absent).toHaveJSProperty("disabled", false);
  await choose(page, "Base", "In place, with no worktree");
  await expect(page.getByRole("combobox", { name: "Node" })).toHaveValue("local");
  await expect(absent).toHaveJSProperty("disabled", true);
  await choose(page, "Base", "main");
  await promptField(page).fill("write .gitignore cache\nwrite cache x");
  await field(page, "Name").fill("trip");
  await button(page, "Start").click();
  await expect(nodeTag(page)).toHaveText("far");
  await expect(page.locator(".tree .node-tag")).toHaveText("far");
  await hostler.until("trip", "completed");

  await sessionAction(page, "Move…");
  const dialog = page.getByRole("dialog");
  await expect(dialog.getByRole("radio", { name: "local" })).toBeChecked();
  await inspect(page, "node-move");
  await button(dialog, "Move").press("Enter");
  await expect(page.getByText("trip is now on local. Left behind: cache.")).toBeVisible();
  await expect(transcript(page)).toContainText("Moved from far to local");
  await expect(nodeTag(page)).toBeHidden();
  await button(page, "Close message").click();

  await sessionAction(page, "Fork…");
  await expect(dialog.getByRole("combobox", { name: "Node" })).toHaveValue("local");
  await choose(dialog, "Node", "far");
  await button(dialog, "Fork").click();
  await expect(nodeTag(page)).toHaveText("far");
});

test("a session gives up a node that does not answer @phone", async ({ page, hostler, open }) => {
  const far = new FarNode(hostler);
  await hostler.run("trip", ["write kept.txt one"], ["--on", "far"]);
  await hostler.until("trip", "completed");
  await open("trip");
  const [written, never] = [hostler.gate("written"), hostler.gate("never")];
  await promptField(page).fill(`write lost.txt two\ntouch ${written.path}\n${never.wait}`);
  await button(page, "Send").click();
  await expect.poll(() => existsSync(written.path)).toBe(true);
  await sessionAction(page, "Move…");
  const dialog = page.getByRole("dialog");
  await button(dialog, "Move").click();
  await expect(dialog.getByRole("alert")).toBeVisible();
  await button(dialog, "Cancel").click();

  far.cut();
  await expect(region(page, "Progress")).toContainText("does not answer");
  await page.getByRole("link", { name: /^Review/ }).click();
  await expect(page.getByText("as of the last checkpoint")).toBeVisible();
  await inspect(page, "node-unreachable");
  await button(region(page, "Progress"), "Give up…").click();
  await expect(dialog).toContainText("Work since then is lost");
  await inspect(page, "node-give-up");
  await button(dialog, "Give up").click();
  await expect(nodeTag(page)).toBeHidden();
  await expect(page.getByText("as of the last checkpoint")).toBeHidden();
  await expect(page.locator(".files")).toContainText("kept.txt");
  await expect(page.locator(".files")).not.toContainText("lost.txt");
  await far.clear();
});

test("a node is checked and given up @phone", async ({ page, hostler, open }) => {
  const far = new FarNode(hostler);
  await hostler.run("trip", ["note"], ["--on", "far"]);
  await hostler.until("trip", "completed");
  await open();
  await goTo(page, "Nodes");
  const card = page.getByRole("article", { name: "far" });
  await button(card, "Check").click();
  await expect(card).toContainText(/Sessions1Round trip\d+ ms.*Agents.*scripted/);
  await inspect(page, "nodes");

  far.cut();
  await expect(card).toContainText("1 out of reach");
  await button(card, "Check").click();
  await expect(card.getByRole("alert")).toContainText("<b>no route</b>");
  await button(card, "Give up…").click();
  const dialog = page.getByRole("dialog");
  await dialog.getByRole("radio", { name: "local" }).check();
  await button(dialog, "Give up").click();
  await expect(card).toContainText("Sessions0");
  await expect(page.getByRole("article", { name: "local" })).toContainText("Sessions1");
  await far.clear();
});
