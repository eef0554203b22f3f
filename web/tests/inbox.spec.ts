import { button, expect, promptField, test } from "./support/fixtures";

test("everything that needs a person is answered in place, by keyboard", async ({
  page,
  hostler,
  open,
}) => {
  await hostler.cli(["run", "--name", "done", "say all finished"]);
  hostler.write(hostler.prelude, "fail -32603 out of luck");
  await hostler.run("broken", ["say recovered"]);
  await hostler.until("broken", "failed");
  hostler.write(hostler.prelude, "");
  await hostler.run("asker", ["ask", "sleep 100"]);
  await open();
  const item = (name: string) => page.getByRole("article", { name });
  await expect(page).toHaveTitle("(3) Needs you · Hostler");
  await expect(item("broken")).toContainText("Out of luck");

  await page.keyboard.press("j");
  await page.keyboard.press("d");
  await expect(item("asker")).toBeHidden();
  await expect.poll(() => hostler.cli(["logs", "asker", "--text"])).toBe("permission: reject");

  await page.keyboard.press("j");
  await page.keyboard.press("r");
  await expect(item("broken")).toContainText("recovered");

  await item("done").focus();
  await page.keyboard.press("i");
  await promptField(page).fill("say once more");
  await page.keyboard.press("Enter");
  await expect(item("done").locator(".item-reply")).toHaveText("once more");

  await button(item("done"), "Dismiss").click();
  await hostler.cli(["stop", "done"]);
  await page.reload();
  await expect(page).toHaveTitle("(1) Needs you · Hostler");
  await hostler.cli(["send", "done", "say back again"]);
  await expect(item("done")).toContainText("back again");
});

test("the sidebar, the board and the palette follow the same sessions", async ({
  page,
  hostler,
  open,
}) => {
  const said = await hostler.cli(["run", "--name", "parent", "env HOSTLER_CREDENTIAL"]);
  await hostler.run("later", ["say started"], ["--draft"]);
  await open();
  const child = { cwd: hostler.repo, name: "child", prompt: "ask" };
  await hostler.api("sessions", child, said.split("=")[1]);
  const tree = page.getByRole("navigation", { name: "Sessions" });
  const nested = tree.getByRole("listitem").filter({ hasText: "parent" }).getByRole("listitem");
  await expect(nested.getByRole("link", { name: /^Needs approval child/ })).toBeVisible();

  await page.keyboard.press("g");
  await page.keyboard.press("b");
  const lane = (name: string) => page.getByRole("region", { name }).getByRole("link");
  await expect(lane("Needs you")).toHaveText(["child"]);
  await expect(lane("Backlog")).toHaveText(["later"]);
  await button(page, "Start").click();
  await expect(lane("Review")).toHaveText(["later", "parent"]);

  await page.keyboard.press("/");
  await page.keyboard.type("chi");
  await expect(tree.getByRole("link")).toHaveText([/child/]);
  await page.keyboard.press("Escape");

  const runCommand = async (words: string) => {
    await page.keyboard.press("Control+k");
    await page.keyboard.type(words);
    await page.keyboard.press("Enter");
  };
  await runCommand("later");
  await expect(page.getByRole("heading", { level: 1 })).toHaveText("later");
  await runCommand("dark");
  await expect(page.locator("html")).toHaveCSS("color-scheme", "dark");
  await runCommand("archive");
  await expect(tree.getByText("later")).toBeHidden();
  await page.getByRole("link", { name: "Archive" }).click();
  await button(page, "Restore later").click();
  await expect(tree.getByText("later")).toBeVisible();
});

test("the browser announces what begins to need a person", async ({ page, hostler, open }) => {
  const shown: string[] = [];
  await page.exposeFunction("noteNotification", (text: string) => shown.push(text));
  await page.addInitScript(`window.Notification = class {
    static requestPermission = async () => "granted";
    constructor(title, { body }) { noteNotification(title + " / " + body); }
  }`);
  await hostler.cli(["run", "--name", "old", "say nothing new"]);
  await open();
  await button(page, "Settings").click();
  await page.getByRole("menuitem", { name: "Turn notifications on" }).click();
  await hostler.run("fresh", ["ask"]);
  await expect.poll(() => shown).toEqual(["fresh / Needs approval: Run a guarded action"]);
});

test("with no agent installed, the first screen says how to get one", async ({
  page,
  hostler,
  open,
}) => {
  hostler.configure({ agents: [] });
  await open();
  await expect(page.getByRole("heading", { name: "Install an agent to begin" })).toBeVisible();
  await expect(page.getByText("hostler agents install codex")).toBeVisible();

  await page.getByRole("combobox", { name: "Agent" }).selectOption("shell");
  await page.getByRole("textbox", { name: "Directory" }).fill("/no/such/place");
  await promptField(page).fill("echo $((6 * 7))");
  await button(page, "Save draft").click();
  await expect(page.getByRole("alert")).toContainText("does not exist");
  await page.getByRole("textbox", { name: "Directory" }).fill(hostler.repo);
  await button(page, "Save draft").click();
  await expect(page.getByText("This is a draft")).toBeVisible();
  await button(page, "Start").click();
  await expect(page.getByText("42", { exact: true })).toBeVisible();
});
