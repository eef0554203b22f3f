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
