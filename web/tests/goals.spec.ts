import { inspect } from "./support/audit";
import { button, expect, promptField, test, transcript } from "./support/fixtures";
import { choose, field, goTo, NOT_MET, REVIEW, region, UNTIL, verdict } from "./support/overnight";

test("a goal runs out of rounds, gets more, and lands @phone", async ({ page, hostler, open }) => {
  const checking = hostler.gate("check");
  const holdsOnAnswer = `while [ -e answer -a ! -e ${checking.path} ]; do sleep 0.05; done`;
  await open();
  await field(page, "Directory").fill(hostler.repo);
  await promptField(page).fill("write answer 41");
  await field(page, "Name").fill("sum");
  await button(page, "Goal and budget").click();
  await choose(page, "Until", "A command passes");
  await expect(button(page, "Start")).toBeDisabled();
  await field(page, "Command that must pass").fill(`${holdsOnAnswer}; ${UNTIL}`);
  await choose(page, "Then", "Merge");
  await field(page, "Most rounds").fill("1");
  await field(page, "Working time").fill("soon");
  await button(page, "Start").click();
  await expect(page.getByRole("alert")).toContainText("is not an amount");
  await field(page, "Working time").fill("90m");
  await inspect(page, "goal-new");
  await button(page, "Start").click();

  // Between rounds the session's status is `completed`.
  await expect(region(page, "Task")).toContainText("Goal round 1/1");
  await expect(region(page, "Task")).toContainText("of 1h 30m");
  await hostler.until("sum", "completed");
  await expect(transcript(page)).toContainText("Checking the goal");
  await inspect(page, "goal-running");
  await goTo(page, "Needs you");
  await expect(region(page, "At work")).toContainText("Goal round 1/1");
  await expect(page.getByText("Nothing needs you")).toBeVisible();

  checking.open();
  const item = region(page, "Goals").getByRole("article");
  await expect(item).toContainText("Goal exhausted");
  await expect(item).toContainText("the answer is 41");
  await inspect(page, "goal-inbox");
  hostler.onPrompt(NOT_MET, ["write answer 42"]);
  await button(item, "Give it 10 more rounds").click();
  await goTo(page, "Board");
  await expect(region(page, "Merged")).toContainText("Goal met");
  expect(hostler.git(hostler.repo, "show", "main:answer")).toBe("42");
});

test("a prompt brings a goal, which can be changed, cancelled, resumed and dropped", async ({
  page,
  hostler,
  open,
}) => {
  await hostler.cli(["run", "--name", "sum", "say hello"]);
  hostler.onPrompt(NOT_MET, ["say no idea"]);
  await open("sum");
  await button(page, "Goal and budget").click();
  await choose(page, "Until", "A command passes");
  await field(page, "Command that must pass").fill("test ! -e bad");
  await promptField(page).fill(`write bad x\n${hostler.gate("never").wait}`);
  await inspect(page, "goal-composer");
  await button(page, "Send").click();
  const bar = region(page, "Task");
  await expect(bar).toContainText("Passed at the start");
  await expect(region(page, "Goal and budget")).toBeHidden();
  await expect(transcript(page).getByText("wrote bad")).toBeVisible();

  await button(bar, "Goal…").click();
  const dialog = page.getByRole("dialog");
  await field(dialog, "Most rounds").fill("5");
  await button(dialog, "Save").click();
  await expect(bar).toContainText("Goal round 1/5");
  await expect(region(page, "In progress").getByRole("listitem")).toHaveCount(0);
  await button(bar, "Cancel goal").click();
  await expect(bar).toContainText("Goal cancelled");
  await hostler.until("sum", "cancelled");

  await button(bar, "Goal…").click();
  await button(dialog, "Resume").click();
  await expect(bar).toContainText("Goal stuck");
  await inspect(page, "goal-stuck");
  await button(transcript(page), "Drop the goal").click();
  await goTo(page, "Needs you");
  await expect(page.getByRole("article", { name: "sum" })).toBeVisible();
  await expect(region(page, "Goals")).toBeHidden();
});

test("a reviewer's findings are comments in the diff @phone", async ({ page, hostler, open }) => {
  const findings = [
    { path: "style", line: 1, message: "Spell it <b>out</b>" },
    { path: "style", message: "The file has no heading" },
    { path: "README.md", line: 1, message: "Mention the new file" },
  ];
  hostler.onPrompt(REVIEW, [verdict({ verdict: "request_changes", summary: "Terse.", findings })]);
  await hostler.run("prose", ["write style short"], ["--review-by", "other", "--max-rounds", "1"]);
  await open("prose");
  await expect(region(page, "Task")).toContainText("Goal exhausted");
  await page
    .getByRole("link", { name: /^Review/ })
    .first()
    .click();
  const comment = region(page, "style").getByRole("note");
  await expect(comment).toHaveText(/^other\s+Spell it <b>out<\/b>$/);
  await expect(region(page, "Verdict").getByRole("listitem")).toHaveText([
    "styleThe file has no heading",
    "README.md:1Mention the new file",
  ]);
  await inspect(page, "findings");
  await button(page, "Goal…").click();
  await expect(page.getByRole("dialog").getByRole("listitem")).toHaveCount(3);
  await inspect(page, "goal-dialog");
  await page.keyboard.press("Escape");

  await hostler.cli(["send", "prose", "write style long"]);
  await expect(comment).toContainText("Outdated");
  await page.getByRole("link", { name: "other asks for changes (outdated)" }).click();
  await expect(page.getByRole("heading", { name: "prose-review-1" })).toBeVisible();
  await page.getByRole("link", { name: "The work that it reviews" }).click();
  await expect(comment).toBeVisible();
});

test("changes to protected files are shown before they can be merged", async ({
  page,
  hostler,
  open,
}) => {
  hostler.write("shop/.hostler.toml", 'check = "true"\nprotect = ["README.md"]');
  const flags = ["--trust", "--until", UNTIL, "--then", "merge"];
  await hostler.run("sum", ["write answer 42", "write README.md weakened"], flags);
  await open();
  const item = region(page, "Goals").getByRole("article");
  await expect(item).toContainText("Goal met, not landed");
  await button(item, "Merge").click();
  const dialog = page.getByRole("dialog");
  await button(dialog, "Merge").click();
  await expect(dialog.getByRole("alert")).toContainText("changes protected files");
  await expect(region(dialog, "README.md")).toContainText("weakened");
  await expect(region(dialog, "answer")).toBeHidden();
  await inspect(page, "merge-protected");
  await button(dialog, "Merge with these changes").click();
  await expect(dialog.getByRole("status")).toContainText("Merged sum into main");
  await button(dialog, "Done").click();
  await expect(page.getByText("Nothing needs you")).toBeVisible();
});
