import AxeBuilder from "@axe-core/playwright";
import { button, expect, test } from "./support/fixtures";

test("a failed check needs a person until it passes, and then the merge reuses it", async ({
  page,
  hostler,
  open,
}) => {
  hostler.write("shop/.hostler.toml", 'check = "echo ran; test -e b.txt"');
  await hostler.cli(["run", "--trust", "--name", "greet", "write a.txt one"]);
  await open("greet");
  await button(page, "Session actions").click();
  await page.getByRole("menuitem", { name: "Run the check" }).click();
  await expect(button(page, "Check again")).toBeVisible();

  await page.getByRole("link", { name: /Needs you/ }).click();
  const item = page.getByRole("region", { name: "Cannot land" }).getByRole("article");
  await expect(item).toContainText("failed with status 1");
  expect((await new AxeBuilder({ page }).analyze()).violations).toEqual([]);

  await hostler.cli(["send", "greet", "write b.txt two"]);
  const finished = page.getByRole("region", { name: "Finished" }).getByRole("article");
  await expect(finished).toContainText("Check stale");
  await hostler.cli(["check", "greet"]);
  await expect(finished).toContainText("Check passed");
  await button(finished, "Merge").click();
  const dialog = page.getByRole("dialog");
  await button(dialog, "Merge").click();
  await expect(dialog.getByRole("status")).toContainText("Merged greet into main");
  await expect(dialog.getByRole("group", { name: "Check output" })).toBeHidden();
});

test("what the inspection refuses is named, and can be allowed on purpose", async ({
  page,
  hostler,
  open,
}) => {
  await hostler.cli(["run", "--name", "marks", "write README.md <<<<<<< on purpose"]);
  await open("marks");
  await button(page, "Merge").click();
  const dialog = page.getByRole("dialog");
  await button(dialog, "Merge").click();
  await expect(dialog.getByRole("alert")).toContainText("conflict markers");
  await button(dialog, "Merge anyway").click();
  await expect(dialog.getByRole("status")).toContainText("Merged marks into main");
});
