// Hints, pictures and programs' output are each shown as what they are.

import { inspect } from "./support/audit";
import { button, expect, promptField, sessionAction, test, transcript } from "./support/fixtures";

const PIXEL =
  "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";

test("a hint names a button, not a command", async ({ page, hostler, open }) => {
  await hostler.run("busy", ["say begun", "sleep 100"]);
  await open("busy");
  await expect(page.locator(".row.is-text")).toHaveText("begun");
  await sessionAction(page, "Hand off…");
  await button(page.getByRole("dialog"), "Hand off").click();
  await expect(page.getByRole("alert")).toContainText("“Interrupt” ends it.");
  await expect(page.getByRole("alert")).not.toContainText("hostler");
});

test("a sent image is a picture @phone", async ({ page, hostler, open }) => {
  await hostler.cli(["run", "--name", "look", "say hello"]);
  await open("look");
  await page.locator("input[type=file]").setInputFiles([
    { name: "notes.txt", mimeType: "text/plain", buffer: Buffer.from("notes") },
    { name: "shot.png", mimeType: "image/png", buffer: Buffer.from(PIXEL, "base64") },
  ]);
  await expect(button(page, "Remove shot.png")).toBeVisible();
  await promptField(page).fill("say seen");
  await button(page, "Send").click();
  const picture = transcript(page).getByRole("img", { name: "Sent with the prompt" });
  await expect(picture).toHaveAttribute("src", `data:image/png;base64,${PIXEL}`);
  await expect(transcript(page).locator(".chip")).toHaveText([/^notes.txt/]);
  await inspect(page, "sent-picture");
});

test("a program's output is plain text, not Markdown", async ({ page, hostler, open }) => {
  const printed = "# not a heading\n*a*   b_c_ `d`\n- e";
  hostler.write("printed", printed);
  await hostler.cli(["run", "--name", "plain", "--agent", "shell", "cat ~/printed"]);
  await open();
  const shown = (selector: string) =>
    page
      .locator(selector)
      .innerText()
      .then((text) => text.trim());
  await expect.poll(() => shown(".item-reply")).toBe(printed);
  await page.getByRole("article").getByRole("link", { name: "plain" }).click();
  await expect.poll(() => shown(".row.is-text")).toBe(printed);
  await inspect(page, "plain-output");

  hostler.write(
    "hostler/config.toml",
    '[agents.printer]\nruntime = "pty"\ncommand = ["/bin/sh", "-c", "cat ~/printed"]',
  );
  await hostler.cli(["run", "--name", "pty", "--agent", "printer", "--detach", "go"]);
  await page.goto(`${hostler.daemon.url}/sessions/pty/chat`);
  await expect.poll(() => shown(".row.is-text")).toContain(printed);
});
