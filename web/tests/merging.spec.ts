import type { Page } from "@playwright/test";
import { inspect } from "./support/audit";
import { button, expect, sessionAction, test } from "./support/fixtures";

const dialogOf = (page: Page) => page.getByRole("dialog");
const messageOf = (page: Page) => page.getByRole("textbox", { name: "Commit message" });

/** The paths that the page posts to from now on. */
function postsOf(page: Page): string[] {
  const posts: string[] = [];
  page.on("request", (request) => {
    if (request.method() === "POST") posts.push(new URL(request.url()).pathname);
  });
  return posts;
}

test("stray keys start no merge, sync or push, and Ctrl Enter does", async ({
  page,
  hostler,
  open,
}) => {
  await hostler.cli(["run", "--name", "greet", "write a.txt one"]);
  await open("greet");
  const posts = postsOf(page);
  for (const action of ["Sync…", "Open a pull request…", "Merge…"]) {
    await page.keyboard.press("Escape");
    await sessionAction(page, action);
    await expect(dialogOf(page)).toBeVisible();
    await page.keyboard.press("Enter");
    await page.keyboard.type(" too\n");
    await expect(dialogOf(page)).toBeVisible();
  }
  expect(posts).toEqual([]);
  await page.keyboard.press("Control+Enter");
  await expect(dialogOf(page).getByRole("status")).toContainText("Merged greet into main");
  expect(posts).toEqual(["/v1/merges/start"]);
});

test("a double click merges once, and neither cancels nor archives", async ({
  page,
  hostler,
  open,
}) => {
  const check = hostler.gate("check");
  hostler.write("shop/.hostler.toml", `check = "until [ -e ${check.path} ]; do sleep 0.05; done"`);
  await hostler.cli(["run", "--trust", "--name", "greet", "write a.txt one"]);
  await open("greet");
  const posts = postsOf(page);
  await button(page, "Merge").click();
  await expect(dialogOf(page)).toContainText("Check on the merged result");
  await button(dialogOf(page), "Merge").dblclick();
  await expect(page.getByRole("main")).toContainText("Running the check");
  await page.keyboard.press("Escape");
  await button(page, "Merge").click();
  await expect(button(dialogOf(page), "Cancel merge")).toBeVisible();
  check.open();
  await expect(dialogOf(page).getByRole("status")).toContainText("Merged greet into main");
  expect(posts).toEqual(["/v1/merges/start"]);
});

test("a merge's message and target are kept until it lands", async ({ page, hostler, open }) => {
  hostler.git(hostler.repo, "branch", "release");
  await hostler.cli(["run", "--name", "greet", "write a.txt one"]);
  await open("greet");
  await button(page, "Merge").click();
  const target = page.getByRole("combobox", { name: "Target branch" });
  await target.selectOption("release");
  await messageOf(page).fill("Greet people");
  await page.keyboard.press("Escape");
  await page.reload();
  await button(page, "Merge").click();
  await expect(messageOf(page)).toHaveValue("Greet people");
  await button(dialogOf(page), "Merge").click();
  await button(dialogOf(page), "Done").click();
  expect(hostler.git(hostler.repo, "log", "-1", "--format=%s", "release")).toBe("Greet people\n");
  await button(page, "Merge").click();
  await expect(messageOf(page)).toHaveValue("");
  await expect(target).toHaveValue("main");
});

test("the choices for a sync and a pull request survive a reload", async ({
  page,
  hostler,
  open,
}) => {
  await hostler.cli(["run", "--name", "greet", "write a.txt one"]);
  await open("greet");
  const choices = [
    ["Sync…", "Give conflicts to the agent"],
    ["Open a pull request…", "Open it as a draft"],
    ["Open a pull request…", "Watch it"],
  ] as const;
  for (const [action, name] of choices) {
    await sessionAction(page, action);
    await page.getByRole("checkbox", { name }).check();
    await page.reload();
    await sessionAction(page, action);
    await expect(page.getByRole("checkbox", { name })).toBeChecked();
    await page.keyboard.press("Escape");
  }
});

test("a refused merge keeps its files and its advice through a reload @phone", async ({
  page,
  hostler,
  open,
}) => {
  const names = Array.from({ length: 25 }, (_, index) => `file-${index + 10}.txt`);
  for (const name of names) hostler.write(`shop/${name}`, "text\n");
  hostler.git(hostler.repo, "add", ".");
  hostler.git(hostler.repo, "commit", "-qm", "Add files");
  const script = names.map((name) => `write ${name} <<<<<<< on purpose`);
  await hostler.cli(["run", "--name", "marks", script.join("\n")]);
  await open("marks");
  await button(page, "Merge").click();
  await button(dialogOf(page), "Merge").click();
  await expect(dialogOf(page).getByRole("alert")).toContainText("conflict markers");
  await page.reload();
  await button(page, "Details").click();
  const refusal = dialogOf(page).getByRole("alert");
  await expect(refusal.getByRole("group", { name: "Files" })).toHaveText(names.join("\n"));
  await expect(refusal).toContainText("Resolve them in the worktree");
  await expect(refusal).not.toContainText("--allow");
  await inspect(page, "merge-refused");
});

for (const target of ["main", "release"]) {
  test(`a check that fails on ${target} leaves no tick`, async ({ page, hostler, open }) => {
    hostler.git(hostler.repo, "branch", "release");
    hostler.write("shop/.hostler.toml", 'check = "echo broken; false"');
    await hostler.cli(["run", "--trust", "--name", "greet", "write a.txt one"]);
    await open("greet");
    await button(page, "Merge").click();
    await page.getByRole("combobox", { name: "Target branch" }).selectOption(target);
    await button(dialogOf(page), "Merge").click();
    await expect(dialogOf(page).getByRole("alert")).toContainText("failed with status 1");
    await page.reload();
    await button(page, "Details").click();
    await expect(dialogOf(page).getByRole("group", { name: "Check output" })).toHaveText(/broken$/);
    await expect(dialogOf(page).locator(".status.is-failed")).toBeVisible();
    // The session's own icon tells of its own target, which is `main`.
    const scope =
      target === "main" ? page.locator("header, nav, .progress, dialog") : dialogOf(page);
    await expect(scope.locator(".status.is-finished")).toHaveCount(0);
  });
}
