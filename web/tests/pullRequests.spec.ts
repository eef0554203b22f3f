import { existsSync } from "node:fs";
import { join } from "node:path";
import type { Operation } from "../src/api/types";
import { inspect } from "./support/audit";
import { button, expect, promptField, test, transcript } from "./support/fixtures";
import { BODY, describing, TITLE, teammatePushes } from "./support/team";

const HOSTILE = '<img src=x onerror="alert(1)"> <!-- unseen --> [run it](javascript:alert(1))';

test("a pull request is opened, watched, paused, resumed and merged @phone", async ({
  page,
  hostler,
  forge,
  open,
}) => {
  const run = ["run", "--name", "greet", "--target", "origin/main"];
  await hostler.cli([...run, "write README.md <<<<<<< on purpose"]);
  await open("greet");
  await button(page, "Pull request").click();
  const dialog = page.getByRole("dialog");
  await dialog.getByRole("checkbox", { name: /^Watch it/ }).check();
  const rounds = dialog.getByRole("textbox", { name: "Rounds before it pauses" });
  await rounds.fill("many");
  await expect(button(dialog, "Push and open")).toBeDisabled();
  await rounds.fill("1");
  await button(dialog, "Push and open").click();
  await expect(dialog.getByRole("alert")).toContainText("conflict markers");
  await inspect(page, "pull-request-refused");
  expect(await forge.pulls()).toEqual([]);
  await button(dialog, "Push anyway").click();
  await expect(dialog.getByRole("status")).toContainText("It is being watched");
  await button(dialog, "Done").click();

  const [pull] = await forge.pulls();
  expect(pull).toMatchObject({ title: TITLE, body: BODY, draft: false });
  const bar = page.getByRole("region", { name: "Pull request" });
  await expect(bar.getByRole("link", { name: "Pull request #1 open" })).toHaveAttribute(
    "href",
    `${pull?.url}`,
  );
  await expect(bar).toContainText("Watched");

  const report = async (state: string) => {
    const sha = (await forge.pulls())[0]?.head_sha;
    await forge.act("status", { sha, name: "ci", state, description: `${state} at ${sha}` });
  };
  hostler.onPrompt("A check has failed", ["write README.md mended", describing()]);
  await report("failure");
  await expect(bar).toContainText("round 1 of 1");
  await expect.poll(async () => (await forge.pulls())[0]?.head_sha).not.toBe(pull?.head_sha);
  await report("failure");
  await expect(bar.getByRole("alert")).toContainText(
    "The watch has paused: it has had its 1 round",
  );
  await expect(bar).toContainText("Checks failed");
  await inspect(page, "watch-paused");

  // The daemon lists the watch, and it has lasted for long enough to be shown if it were work.
  const kinds = async () => (await hostler.api<Operation[]>("operations")).map(({ kind }) => kind);
  await expect.poll(kinds).toEqual(["watch"]);
  await expect(page.locator(".operations li")).toHaveCount(0);
  await expect(page.getByRole("region", { name: "Progress", exact: true })).toBeHidden();

  await page.goto(`${hostler.daemon.url}/board`);
  const card = page.getByRole("region", { name: "Needs you" }).getByRole("article");
  await expect(card).toContainText("Watch paused");
  // The link that covers the card must not take this one's clicks.
  await card.getByRole("link", { name: "Pull request #1 open" }).click({ trial: true });
  await inspect(page, "board-pull-request");

  await page.goto(hostler.daemon.url);
  await button(page.getByRole("region", { name: "Pull requests" }), "Resume…").click();
  await report("success");
  await forge.act("review", { number: 1, by: "reviewer", verdict: "approve" });
  await dialog.getByRole("checkbox", { name: "Merge it when it is ready" }).check();
  await button(dialog, "Push and update").click();
  await button(dialog, "Done").click();
  await page.goto(`${hostler.daemon.url}/board`);
  await expect(page.getByRole("region", { name: "Merged" })).toContainText("#1 merged");
  expect(await forge.pulls()).toMatchObject([{ state: "merged" }]);
});

test("an outsider's comments wait for a person, and a watch can be stopped", async ({
  page,
  hostler,
  forge,
  open,
}) => {
  const shown: string[] = [];
  await page.exposeFunction("noteNotification", (text: string) => shown.push(text));
  await page.addInitScript(`localStorage.setItem("hostler.notifications", "true");
    window.Notification = class { constructor(title, { body }) { noteNotification(body); } }`);
  await hostler.cli(["run", "--name", "greet", "write a.txt one"]);
  await open("greet");
  await expect(button(page, "Merge")).toBeVisible();
  await page.keyboard.press("p");
  const dialog = page.getByRole("dialog");
  await dialog.getByRole("textbox", { name: "Title" }).fill("Greet people");
  await dialog.getByRole("checkbox", { name: "Open it as a draft" }).check();
  await dialog.getByRole("checkbox", { name: /^Watch it/ }).check();
  await button(dialog, "Push and open").click();
  await button(dialog, "Done").click();
  expect(await forge.pulls()).toMatchObject([
    { title: expect.stringContaining("Greet people"), body: BODY, draft: true },
  ]);

  await page.getByRole("link", { name: /Needs you/ }).click();
  const finished = page.getByRole("region", { name: "Finished" });
  await expect(finished).toContainText("#1 draft");
  await expect(finished).not.toContainText("<title>");
  await forge.act("comment", { number: 1, by: "stranger", text: `${HOSTILE}\u200b` });
  await forge.act("comment", { number: 1, by: "stranger", text: "A fair point." });
  const held = page.getByRole("region", { name: "Held comments" }).getByRole("article");
  await expect(held).toHaveCount(2);
  await expect(held.first()).toContainText("stranger, who has no write access");
  await expect(held.first()).toContainText(`${HOSTILE}\\u{200b}`);
  await expect(page.getByRole("link", { name: /Needs you/ })).toContainText("2");
  await expect.poll(() => shown).toContain("A comment by stranger is held for you");
  await inspect(page, "held-comments");

  await page.keyboard.press("j");
  await page.keyboard.press("d");
  await expect(held).toHaveCount(1);
  await held.getByRole("link", { name: "greet" }).click();
  hostler.onPrompt("A fair point", ["say Point taken."]);
  await button(page.getByRole("region", { name: "Held comment" }), "Give it to the agent").click();
  await expect(transcript(page)).toContainText("Point taken.");
  await expect(transcript(page)).not.toContainText("unseen");

  const bar = page.getByRole("region", { name: "Pull request" });
  await button(bar, "Stop watching").click();
  await expect(bar).not.toContainText("Watched");
  expect((await hostler.api("sessions/greet")).pull_request?.watch).toBeFalsy();

  await forge.dispose();
  await expect(bar).toContainText("Forge not reachable");
  await expect(bar.getByRole("alert")).toContainText("Hostler tries again");
});

test("a session starts from an outsider's issue once it is accepted, or from a pull request", async ({
  page,
  hostler,
  forge,
  open,
}) => {
  const issue = await forge.act("issue", { by: "stranger", title: "It crashes", body: HOSTILE });
  hostler.onPrompt("Resolve issue", ["say On it."]);
  await open();
  await page.getByRole("textbox", { name: "Directory" }).fill(hostler.repo);
  await page.getByRole("combobox", { name: "Start from" }).selectOption("issue");
  await expect(button(page, "Start")).toBeDisabled();
  await page.getByRole("textbox", { name: "Issue" }).fill(issue.url);
  await button(page, "Start").click();
  await expect(page.getByRole("alert")).toContainText(HOSTILE);
  expect(await hostler.cli(["ls", "--json"])).toBe("[]");
  await inspect(page, "outside-issue");
  await button(page, "Accept and continue").click();
  await expect(page.getByRole("heading", { name: "issue-1-it-crashes" })).toBeVisible();
  await expect(transcript(page)).toContainText("On it.");

  teammatePushes(hostler, "idea.txt", "theirs\n", "idea");
  const { number } = await forge.act("open", { by: "reviewer", head: "idea", title: "An idea" });
  hostler.onPrompt("Add tests", ["say Adding them."]);
  await page.keyboard.press("Control+k");
  await page.keyboard.type("Start from a pull");
  await page.keyboard.press("Enter");
  const reference = page.getByRole("textbox", { name: "Pull request" });
  await expect(reference).toBeFocused();
  await promptField(page.getByRole("dialog")).fill("Add tests");
  await reference.fill(String(number));
  await reference.press("Enter");
  await expect(page.getByRole("region", { name: "Pull request" })).toContainText(`#${number} open`);
  await expect(transcript(page)).toContainText("Adding them.");
  const { workspace } = await hostler.api(`sessions/pr-${number}-an-idea`);
  expect(existsSync(join(workspace.path, "idea.txt"))).toBe(true);
});
