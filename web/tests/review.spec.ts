import { chmodSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Page } from "@playwright/test";
import { inspect } from "./support/audit";
import { button, expect, test, transcript } from "./support/fixtures";
import type { Hostler } from "./support/Hostler";
import { preferLocalBundle } from "./support/localBundle";

const file = (page: Page, name: string) => page.getByRole("region", { name, exact: true });
const field = (page: Page) => page.getByRole("textbox", { name: "Comment" });
const showReview = (page: Page) => page.getByRole("link", { name: /^Review/ }).click();

/** An idle session named `work`, whose worktree gets these files. */
async function withFiles(hostler: Hostler, files: Record<string, string>) {
  await hostler.cli(["run", "--name", "work", "say done"]);
  const { id, workspace } = await hostler.api("sessions/work");
  const path = (name: string) => join(workspace.path, name);
  for (const [name, text] of Object.entries(files)) hostler.write(path(name), text);
  return { id, path };
}

async function comment(page: Page, line: number, text: string): Promise<void> {
  await page.getByLabel(`Comment on line ${line}`, { exact: true }).click();
  await field(page).fill(text);
  await button(page, "Save comment").click();
  await expect(field(page)).toBeHidden();
}

test("an open Review shows an edit that no turn made", async ({ page, hostler, open }) => {
  const { path } = await withFiles(hostler, {});
  await open("work");
  await showReview(page);
  await expect(page.getByText("No changes")).toBeVisible();
  hostler.write(path("late.txt"), "by hand\n");
  await expect(file(page, "late.txt")).toContainText("by hand");
  await expect(button(page, "Merge")).toBeVisible();
});

test("each kind of change is named, and pictures are shown @phone", async ({
  page,
  hostler,
  open,
}) => {
  const png = (width: number) =>
    page.screenshot({ clip: { x: 0, y: 0, width, height: 40 }, scale: "css" });
  for (const name of ["gone.txt", "run.sh", "alias"]) hostler.write(`shop/${name}`, `${name}\n`);
  writeFileSync(join(hostler.repo, "logo.png"), await png(60));
  hostler.git(hostler.repo, "add", ".");
  hostler.git(hostler.repo, "commit", "-qm", "Add files");
  const { path } = await withFiles(hostler, { "new.txt": "new mode 120000\n", "fake.gif": "\0" });
  rmSync(path("gone.txt"));
  chmodSync(path("run.sh"), 0o755);
  rmSync(path("alias"));
  symlinkSync("README.md", path("alias"));
  symlinkSync("run.sh", path("start"));
  writeFileSync(path("logo.png"), await png(90));
  await open("work");
  await showReview(page);
  const labels = {
    alias: "Was a file, now a link",
    "gone.txt": "Deleted",
    "new.txt": "Added",
    "run.sh": "Made executable",
    start: "Added link",
  };
  for (const [name, label] of Object.entries(labels)) {
    await expect(file(page, name).locator(".tag")).toHaveText(label);
  }
  await expect(page.getByAltText("Before: logo.png")).toHaveJSProperty("naturalWidth", 60);
  await expect(page.getByAltText("After: logo.png")).toHaveJSProperty("naturalWidth", 90);
  await expect(file(page, "fake.gif")).toContainText("It is not a picture.");
  await inspect(page, "review-kinds");
  writeFileSync(path("logo.png"), await png(120));
  await expect(page.getByAltText("After: logo.png")).toHaveJSProperty("naturalWidth", 120);
});

test("discarding an edit keeps the comment, and a deletion can be undone", async ({
  page,
  hostler,
  open,
}) => {
  await withFiles(hostler, { "a.txt": "one\n" });
  await open("work");
  await showReview(page);
  await comment(page, 1, "Say two");
  await button(page, "Edit comment").click();
  await page.keyboard.type(", or three");
  await page.reload();
  await expect(field(page)).toHaveValue("Say two, or three");
  await button(page, "Discard").click();
  await expect(page.locator(".comment")).toHaveText("Say two");
  await button(page, "Delete comment").click();
  await expect(page.locator(".comment")).toBeHidden();
  await button(page, "Undo").click();
  await expect(page.locator(".comment")).toHaveText("Say two");
});

test("a comment follows its own line, and never a twin", async ({ page, hostler, open }) => {
  const block = (name: string, body = "return null;") =>
    `function ${name}() {\n  log("${name}");\n  ${body}\n}\n`;
  const { path } = await withFiles(hostler, { "a.js": block("a") + block("b") });
  await open("work");
  await showReview(page);
  await comment(page, 7, "Throw here");
  // The twin in `a` now has the number that the commented line had.
  hostler.write(path("a.js"), block("first") + block("a") + block("b"));
  const above = page.locator(".line:has(+ .comment) .gutter");
  await expect(above).toHaveAccessibleName("Comment on line 11");
  hostler.write(path("a.js"), block("first") + block("a") + block("b", "throw 1;"));
  await expect(file(page, "Comments on other lines")).toContainText("Throw here");
  await expect(above).toHaveCount(0);

  hostler.write(path("a.js"), block("first") + block("a") + block("b"));
  await expect(above).toHaveAccessibleName("Comment on line 11");
  await button(page, "Send 1 comment").click();
  await expect(transcript(page)).toContainText("a.js:11");
});

test("typing goes on while the comment's line moves", async ({ page, hostler, open }) => {
  const { path } = await withFiles(hostler, { "a.txt": "one\ntwo\n" });
  await open("work");
  await showReview(page);
  await button(page, "Comment on line 2").click();
  await page.keyboard.type("Say ee");
  await page.keyboard.press("ArrowLeft");
  await page.keyboard.press("ArrowLeft");
  hostler.write(path("a.txt"), "zero\none\ntwo\n");
  await expect(button(page, "Comment on line 3")).toBeVisible();
  await page.keyboard.type("thr");
  await expect(field(page)).toHaveValue("Say three");
});

test("every comment can be reached, far down a folded file too @phone", async ({
  page,
  hostler,
  open,
}) => {
  const lines = Array.from({ length: 1500 }, (_, index) => `line ${index + 1}\n`);
  await withFiles(hostler, { "long.txt": lines.join("") });
  await open("work");
  await showReview(page);
  const heading = page.locator(".file-heading");
  await heading.click();
  await page.locator(".diff-more").click();
  await comment(page, 1100, "Far down");
  await page.reload();
  await expect(heading).toHaveAttribute("aria-expanded", "true");
  await heading.click();
  await page.getByLabel("Go to a comment").selectOption({ label: "long.txt:1100 Far down" });
  await expect(page.locator(".comment")).toBeInViewport();
  await expect(page.locator(".comment")).toBeFocused();
});

test("comments follow a person to another device, and are sent once", async ({
  page,
  browser,
  hostler,
  open,
}) => {
  await withFiles(hostler, { "a.txt": "one\ntwo\n" });
  await open("work");
  await showReview(page);
  const other = await browser.newPage();
  await preferLocalBundle(other);
  await other.goto(await hostler.cli(["open", "--print", "work"]));
  await showReview(other);
  await comment(page, 1, "From the desk");
  await expect(other.locator(".comment")).toHaveText("From the desk");
  await button(other, "Comment on line 2").click();
  await field(other).fill("Still being typed");
  await button(other, "Send 2 comments").click();
  await expect(transcript(other)).toContainText(/From the desk.*Still being typed/s);
  await expect(page.locator(".comment")).toHaveCount(0);
  expect((await hostler.api("sessions/work")).turns).toHaveLength(2);
  await other.close();
});

test("a comment that cannot be saved stays a draft", async ({ page, hostler, open }) => {
  await withFiles(hostler, { "a.txt": "one\n" });
  await open("work");
  await showReview(page);
  await button(page, "Comment on line 1").click();
  await field(page).fill("Keep me");
  await hostler.cli(["daemon", "stop"]);
  await button(page, "Save comment").click();
  await expect(page.locator(".comment").getByRole("alert")).toContainText("cannot be reached");
  await expect(field(page)).toHaveValue("Keep me");
});

test("comments that an earlier version kept in the browser are taken over", async ({
  page,
  hostler,
  open,
}) => {
  const { id } = await withFiles(hostler, { "a.txt": "one\ntwo\n" });
  await open("work");
  const old = ["one", "two"].map((text, index) => ({
    id: `old${index}`,
    path: "a.txt",
    line: { change: "added", text, new: index + 1 },
    text: `About ${text}`,
    isEditing: index === 1,
  }));
  const stored = [`hostler.comments.${id}`, JSON.stringify(old)] as const;
  await page.evaluate(([key, json]) => localStorage.setItem(key, json), stored);
  await page.reload();
  await showReview(page);
  await expect(button(file(page, "a.txt"), "Edit comment")).toBeVisible();
  await expect(field(page)).toHaveValue("About two");
  expect(await hostler.api("sessions/work/review-comments")).toMatchObject({
    items: [{ text: "About one", line: { number: 1, text: "one" } }],
  });
});

test("a shell is not sent comments, which it would run", async ({ page, hostler, open }) => {
  await hostler.cli(["run", "--name", "work", "--agent", "shell", "echo one > a.txt"]);
  await open("work");
  await showReview(page);
  await comment(page, 1, "touch ran");
  await button(page, "Send 1 comment").click();
  await expect(page.getByRole("alert")).toContainText("would run the comments as commands");
  await expect(page.locator(".comment")).toHaveText("touch ran");
  expect((await hostler.api("sessions/work")).turns).toHaveLength(1);
});
