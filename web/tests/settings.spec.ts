import { button, expect, promptField, test, transcript } from "./support/fixtures";

test("the agent's other settings are offered beside its model @phone", async ({
  page,
  hostler,
  open,
}) => {
  hostler.configure({ flags: ["--config-options", "--option", "effort=low,high,max"] });
  const end = hostler.gate("end");
  await hostler.run("tuned", ["say begun", end.wait]);
  await open("tuned");
  const effort = page.getByRole("combobox", { name: "Effort" });
  const send = async (prompt: string, label = "Send") => {
    await promptField(page).fill(prompt);
    await button(page, label).click();
    await expect(promptField(page)).toHaveValue("");
  };
  await expect(effort).toHaveValue("low");
  await effort.selectOption("high");
  await send("settings", "Queue");
  end.open();
  await expect(transcript(page)).toContainText(/effort=high.*Turn 2 completed/s);

  // What was picked before must not undo the agent's own change.
  await send("set effort max");
  await expect(effort).toHaveValue("max");
  await expect(transcript(page)).toContainText("Turn 3 completed");
  await hostler.cli(["stop", "tuned"]);
  await send("settings");
  await expect(transcript(page)).toContainText("effort=max");
  await page.reload();
  await expect(effort).toHaveValue("max");
});

test("a new session takes instructions and further directories, and shows them", async ({
  page,
  hostler,
  open,
}) => {
  const library = hostler.makeRepo("library", { "README.md": "# Library\n" });
  await open();
  await page.getByRole("textbox", { name: "Directory", exact: true }).fill(hostler.repo);
  await promptField(page).fill("say hello");
  await button(page, "Instructions and directories").click();
  await page.getByRole("textbox", { name: "Instructions" }).fill("Answer in <b>French</b>.");
  const directories = page.getByRole("textbox", { name: "Further directories" });
  await directories.fill(`${library}-missing`);
  await button(page, "Start").click();
  await expect(page.getByRole("alert")).toContainText("library-missing");
  await directories.fill(`${library}\n\n`);
  await button(page, "Start").click();
  await expect(transcript(page)).toContainText("Turn 1 completed");

  await button(page, "Instructions and directories").click();
  const shown = (name: string) => page.getByRole("group", { name });
  await expect(shown("Instructions")).toHaveText("Answer in <b>French</b>.");
  await expect(shown("Further directories")).toHaveText(library);
  await page.keyboard.press("Escape");
  await button(page, "New session").click();
  await button(page.getByRole("dialog"), "Instructions and directories").click();
  await expect(directories).toHaveValue("");
});

test("a new session offers the settings that its agent last had", async ({
  page,
  hostler,
  open,
}) => {
  const flags = ["--config-options", "--models", "small,large", "--option", "effort=low,high"];
  hostler.configure({ flags });
  await hostler.run("earlier", ["say hello"]);
  await open("earlier");
  await expect(transcript(page)).toContainText("Turn 1 completed");
  await button(page, "New session").click();
  const dialog = page.getByRole("dialog");
  const picker = (name: string) => dialog.getByRole("combobox", { name, exact: true });
  await picker("Effort").selectOption("high");
  await picker("Model").selectOption("large");

  const agent = await picker("Agent").inputValue();
  await picker("Agent").selectOption("shell");
  await expect(picker("Effort")).toBeHidden();
  await picker("Agent").selectOption(agent);
  await expect(picker("Effort")).toHaveValue("high");

  await dialog.getByPlaceholder("What should the agent do?").fill("settings");
  await button(dialog, "Start").click();
  await expect(transcript(page)).toContainText("effort=high");
  await expect(transcript(page)).toContainText("model=large");
});
