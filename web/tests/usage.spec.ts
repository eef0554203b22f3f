import { inspect } from "./support/audit";
import { button, expect, test, transcript } from "./support/fixtures";
import { update } from "./support/Hostler";
import { choose, costing, field, goTo, region, using } from "./support/overnight";

test("a budget that is used up needs a person, who raises it", async ({ page, hostler, open }) => {
  await hostler.run("dear", [costing(5.5), hostler.gate("never").wait], ["--budget", "5usd"]);
  await open();
  const item = region(page, "Budgets").getByRole("article");
  await expect(item).toContainText("is used up");
  await button(item, "Raise the budget…").click();
  const dialog = page.getByRole("dialog");
  await expect(dialog).toContainText("$5.50 of $5.00, used up");
  await field(dialog, "Dollars").fill("10");
  await inspect(page, "budget");
  hostler.onPrompt("gate-never", [costing(6), "say carried on"]);
  await button(dialog, "Save and go on").click();
  await region(page, "Finished").getByRole("link", { name: "dear" }).click();
  await expect(region(page, "Task")).toContainText("$6.00 of $10.00");
});

test("a budget that cannot hold its agent is replaced", async ({ page, hostler, open }) => {
  await hostler.cli(["run", "--name", "mute", "--budget", "5usd", `say hello\n${using(10)}`]);
  await hostler.cli(["send", "--detach", "mute", `say went on\n${using(10)}`]);
  await open("mute");
  await expect(region(page, "Task")).toContainText("$5.00, no cost reported");
  await button(page, "Change the budget…").click();
  await field(page, "Dollars").fill("");
  await field(page, "Tokens").fill("2k");
  await button(page, "Save and go on").click();
  await expect(transcript(page).getByText("went on", { exact: true })).toBeVisible();
  await expect(region(page, "Task")).toContainText("20 of 2K tokens");
});

test("usage is charted, with today's budget and the quotas @phone", async ({
  page,
  hostler,
  open,
}) => {
  const limit = { status: "allowed", rateLimitType: "five_hour", utilization: 0.82 };
  const _meta = { "_claude/rateLimit": { ...limit, resetsAt: 4_118_000_000 } };
  const quota = update("usage_update", { used: 1, size: 9, _meta });
  hostler.configure({ settings: 'daily_budget = ["5usd", "2m-tokens"]' });
  await hostler.cli(["run", "--name", "free", "--agent", "other", using(60_000)]);
  await open();
  await goTo(page, "Usage");
  await expect(region(page, "Total")).toContainText("CostNot reported");
  await choose(page, "Chart", "Cost");
  await expect(page.getByText("No agent reported cost")).toBeVisible();
  await expect(page.getByRole("main")).not.toContainText("$0");

  await hostler.cli(["run", "--name", "paid", [quota, costing(4.25), using(130_000)].join("\n")]);
  await expect(region(page, "By agent").getByRole("row")).toContainText([
    /scripted.*\$4\.25/,
    /other60KNot reported/,
  ]);
  await expect(region(page, "Total")).toContainText("No cost is reported by other");
  await expect(region(page, "By project")).toContainText("shop");
  await expect(region(page, "By session").getByRole("link")).toHaveText(["paid", "free"]);
  await expect(region(page, "Quotas")).toContainText(/five hour82% usedResets .*2100/);
  const days = page.getByRole("list", { name: "Cost by day" }).getByRole("listitem");
  await expect(days).toHaveCount(7);
  await expect(days.filter({ hasText: "$4.25" })).toHaveCount(1);
  await inspect(page, "usage");
  await choose(page, "Period", "30 days");
  await expect(days).toHaveCount(30);

  const today = region(page, "Today's budget");
  await expect(today).toContainText("$4.25 of $5.00");
  await button(today, "Change…").click();
  await field(page, "Dollars").fill("20");
  await button(page, "Save").click();
  await expect(today).toContainText("$4.25 of $20.00");
  await expect(today).toContainText("190K of 2M tokens");
});
