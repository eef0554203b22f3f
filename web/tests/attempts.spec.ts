import { inspect } from "./support/audit";
import { button, expect, promptField, test } from "./support/fixtures";
import { choose, costing, field, goTo, region, using } from "./support/overnight";

test("attempts are started, compared and picked @phone", async ({ page, hostler, open }) => {
  hostler.write("shop/.hostler.toml", 'check = "grep -q sum-2 answer"');
  await hostler.cli(["trust"]);
  hostler.onPrompt("Find the answer", ["sh basename $PWD > answer", costing(0.4), using(1200)]);
  await open();
  await field(page, "Directory").fill(hostler.repo);
  await promptField(page).fill("Find the answer");
  await field(page, "Name").fill("sum");
  await choose(page, "Attempts", "3 attempts");
  await choose(page, "Agent of attempt 2", "other");
  await page.getByLabel("Model of attempt 2").fill("small");
  await expect(button(page, "Save draft")).toBeDisabled();
  await inspect(page, "attempts-new");
  await button(page, "Start").click();

  const cards = page.getByRole("article");
  await expect(cards).toContainText([/sum-2Passed/, /sum-1Failed/, /sum-3Failed/]);
  await expect(cards.first()).toContainText(/other · small.*1 file \+1.*1\.2K.*\$0\.40/);
  const lines = region(page, "Difference").locator(".line");
  await expect(lines).toContainText([/−.*sum-1/, /\+.*sum-2/]);
  await choose(page, "From", "sum-3");
  await expect(lines).toContainText([/−.*sum-3/, /\+.*sum-2/]);
  await inspect(page, "attempts");

  await goTo(page, "Board");
  await expect(page.getByRole("link", { name: "Compare attempts" })).toHaveCount(3);
  await inspect(page, "attempts-board");
  await page.getByRole("link", { name: "sum-3" }).last().click();
  await region(page, "Task").getByRole("link", { name: "Compare attempts" }).click();
  await button(cards.first(), "Pick…").click();
  await expect(page.getByRole("dialog")).toContainText("archives sum-1, sum-3");
  await button(page, "Pick and archive").click();
  await expect(cards.filter({ hasText: "Archived" })).toHaveCount(2);
  await expect(button(cards.first(), "Merge")).toBeVisible();
  await expect(lines).toHaveCount(2);
  await inspect(page, "attempts-picked");
});
