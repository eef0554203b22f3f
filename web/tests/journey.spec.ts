import { button, expect, promptField, test, transcript } from "./support/fixtures";

test("from start through approval and a review comment to a merge @phone", async ({
  page,
  hostler,
  open,
}) => {
  const check = hostler.gate("check");
  const script = `echo checking now; until [ -e ${check.path} ]; do sleep 0.05; done`;
  hostler.write("shop/.hostler.toml", `check = ${JSON.stringify(script)}`);
  await open();

  await promptField(page).fill("ask\nwrite greeting.txt hello wrold");
  await page.getByRole("textbox", { name: "Directory" }).fill(hostler.repo);
  await page.getByRole("textbox", { name: "Name" }).fill("greet");
  await button(page, "Start").click();
  await expect(page.getByRole("alert")).toContainText("echo checking now");
  await button(page, "Trust and continue").click();

  await button(page.getByRole("region", { name: "Approval" }), "Allow").click();
  await expect(transcript(page)).toContainText("permission: allow");
  await page.getByRole("link", { name: "Changed 1 file" }).click();

  await button(page, "Comment on line 1").click();
  await page.getByRole("textbox", { name: "Comment" }).fill("write greeting.txt hello world");
  await button(page, "Save comment").click();
  await page.reload();
  await expect(page.getByRole("region", { name: "greeting.txt" })).toContainText("hello world");
  await button(page, "Send 1 comment").click();
  await expect(transcript(page)).toContainText("Turn 2 completed");
  const [prompt] = await hostler.api<{ text: string }[]>("sessions/greet/turns/2/prompt");
  expect(prompt?.text).toContain("greeting.txt:1\n> hello wrold\nwrite greeting.txt hello world");

  await hostler.until("greet", "completed");
  await page.getByRole("link", { name: /^Review/ }).click();
  await expect(page.locator(".line")).toHaveText([/hello world/]);
  await expect(button(page, /^Send/)).toBeHidden();
  await page.getByRole("combobox", { name: "Changes to show" }).selectOption("2");
  await expect(page.locator(".line")).toHaveText([/hello wrold/, /hello world/]);

  await button(page, "Merge").click();
  const dialog = page.getByRole("dialog");
  await button(dialog, "Merge").click();
  await expect(dialog.getByRole("group", { name: "Check output" })).toHaveText(/checking now$/);
  expect(hostler.git(hostler.repo, "ls-tree", "--name-only", "main")).toBe("README.md\n");
  check.open();
  await expect(dialog.getByRole("status")).toContainText("Merged greet into main");
  expect(hostler.git(hostler.repo, "show", "main:greeting.txt")).toBe("hello world");

  await page.goto(`${hostler.daemon.url}/board`);
  await expect(page.getByRole("region", { name: "Merged" })).toContainText("greet");
});

test("an overlap is a warning, and the conflict goes to the agent", async ({
  page,
  hostler,
  open,
}) => {
  await hostler.cli(["run", "--name", "first", "write README.md one"]);
  await hostler.cli(["run", "--name", "second", "write README.md two"]);
  await open("second");
  await page.getByRole("link", { name: /^Review/ }).click();
  await expect(page.getByText("first also changes README.md")).toBeVisible();

  await hostler.cli(["merge", "first"]);
  await button(page, "Merge").click();
  await button(page.getByRole("dialog"), "Merge").click();
  await expect(page.getByRole("dialog").getByRole("alert")).toContainText("README.md");
  hostler.write(hostler.prelude, "write README.md both\nend end_turn");
  await expect(page.getByRole("dialog")).toContainText("merged before you have read it");
  await button(page, "Fix and merge").click();
  await expect(page.getByText(/Merged second into main .*with the agent's fix/)).toBeVisible();
  expect(hostler.git(hostler.repo, "show", "main:README.md")).toBe("both");
});
