import { inspect } from "./support/audit";
import { button, expect, promptField, sessionAction, test, transcript } from "./support/fixtures";

test("a new session waits for the merge of others, and begins from it @phone", async ({
  page,
  hostler,
  open,
}) => {
  for (const name of ["api", "docs"]) {
    await hostler.cli(["run", "--name", name, `write ${name}.txt from-${name}`]);
  }
  await open("api");
  const dialog = page.getByRole("dialog");
  await expect(promptField(page)).toBeVisible();
  await page.keyboard.press("c");
  await promptField(dialog).fill("sh cat api.txt docs.txt");
  await dialog
    .getByRole("combobox", { name: "When to begin" })
    .selectOption({ label: "After api is merged" });
  await inspect(page, "new-session-after");
  await button(dialog, "Start").click();
  await expect(transcript(page)).toContainText("This starts after the merge of api.");

  await sessionAction(page, "Wait for other sessions…");
  await dialog.getByRole("checkbox", { name: /^docs/ }).check();
  await inspect(page, "needs");
  await button(dialog, "Save").click();
  await expect(transcript(page)).toContainText("This starts after the merge of docs and api.");
  await hostler.cli(["merge", "api", "docs"]);
  await expect(transcript(page)).toContainText(/from-api.*from-docs/s);
});

test("a draft that needs another stays a draft, and says so", async ({ page, hostler, open }) => {
  await hostler.cli(["run", "--name", "api", "write api.txt from-api"]);
  await hostler.run("later", ["sh cat api.txt"], ["--draft"]);
  await open("later");
  await sessionAction(page, "Wait for other sessions…");
  await page.getByRole("checkbox", { name: /^api/ }).check();
  await button(page, "Save").click();
  await expect(transcript(page)).toContainText(
    "Nothing runs until you start it, and then it waits for the merge of api.",
  );
  await hostler.cli(["merge", "api"]);
  await expect(transcript(page)).toContainText("Nothing runs until you start it.");
  await button(page, "Start").click();
  await expect(transcript(page)).toContainText("from-api");
});

test("a draft starts from today's main", async ({ page, hostler, open }) => {
  await hostler.run("later", ["sh cat news.txt"], ["--draft"]);
  await open("later");
  hostler.write("shop/news.txt", "from-main");
  hostler.git(hostler.repo, "add", ".");
  hostler.git(hostler.repo, "commit", "-qm", "Add news");
  await button(page, "Start").click();
  await expect(transcript(page)).toContainText("from-main");
});

test("the first screen offers the home's projects, and takes `~` @phone", async ({
  page,
  hostler,
  open,
}) => {
  const nested = hostler.makeRepo("code/library", { "README.md": "# Library\n" });
  await open();
  const offered = page.getByRole("group", { name: "Directories" });
  const directory = page.getByRole("textbox", { name: "Directory", exact: true });
  await expect(offered.getByRole("button").first()).toHaveText("shop");
  await inspect(page, "first-screen");
  await button(offered, "code").click();
  await button(offered, "library").click();
  await expect(directory).toHaveValue(nested);

  await directory.fill("~/shop");
  await promptField(page).fill("sh cat README.md");
  await button(page, "Start").click();
  await expect(transcript(page).getByRole("heading", { name: "Shop" })).toBeVisible();
});
