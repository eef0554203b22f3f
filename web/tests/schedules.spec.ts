import { inspect } from "./support/audit";
import { button, expect, promptField, test } from "./support/fixtures";
import { field, goTo, region } from "./support/overnight";

test("a schedule is added, run, paused and deleted @phone", async ({ page, hostler, open }) => {
  await open();
  await goTo(page, "Schedules");
  await expect(page.getByText("Nothing is scheduled")).toBeVisible();
  await button(page, "New schedule").click();
  const dialog = page.getByRole("dialog");
  await expect(dialog).toContainText("nothing starts this one again after a reboot");
  await field(dialog, "Directory").fill(hostler.repo);
  await promptField(dialog).fill("note");
  await field(dialog, "Name").fill("leap");
  await field(dialog, "Cron line").fill("61 * * * *");
  await field(dialog, "Time zone").fill("Europe/Berlin");
  await button(dialog, "Add schedule").click();
  await expect(dialog.getByRole("alert")).toContainText("is not a cron line");
  await field(dialog, "Cron line").fill("0 3 29 2 *");
  await inspect(page, "schedule-new");
  await button(dialog, "Add schedule").click();

  const card = page.getByRole("article", { name: "leap" });
  await expect(card).toContainText(/0 3 29 2 \*Europe\/Berlin.*Feb 2\d.*Never/);
  await button(card, "Run now").click();
  await expect(card).toContainText("Completed");
  await expect(card.getByRole("link", { name: "leap-1" })).toBeVisible();
  await expect(region(page, "In progress").getByRole("listitem")).toHaveCount(0);
  await inspect(page, "schedules");
  await button(card, "Pause").click();
  await expect(card).toContainText("Paused");
  await button(card, "Resume").click();
  await expect(card).not.toContainText("Paused");
  await hostler.cli(["schedule", "pause", "leap"]);
  await expect(card).toContainText("Paused");

  await button(card, "Delete…").click();
  await button(dialog, "Delete").click();
  await expect(page.getByText("Nothing is scheduled")).toBeVisible();
});

test("a firing that makes no session needs a person", async ({ page, hostler, open }) => {
  const session = { prompt: "note", cwd: hostler.repo };
  await open();
  await hostler.api("schedules", { name: "nightly", every: "1d", session });
  hostler.write("shop/.hostler.toml", 'check = "true"');
  await hostler.api("schedules/nightly/run", {});
  const item = region(page, "Schedules").getByRole("article", { name: "nightly" });
  await expect(item).toContainText("could not start a session");
  await expect(page).toHaveTitle(/^\(1\)/);
  await inspect(page, "schedule-inbox");
  await button(item, "Dismiss").click();
  await expect(item).toBeHidden();
  expect(await hostler.api("schedules")).toMatchObject([{ last: { dismissed: true } }]);
  await button(page, "Undo").click();
  await button(item, "Trust and continue").click();
  await expect(region(page, "Finished")).toContainText("nightly-2");
  await expect(item).toBeHidden();
});
