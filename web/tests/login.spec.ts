import { rmSync } from "node:fs";
import { button, expect, test, transcript } from "./support/fixtures";

test("an agent is logged in through a page, and its turn is retried @phone", async ({
  page,
  hostler,
  open,
}) => {
  const opening = hostler.gate("opening");
  hostler.configure({ flags: ["--login", hostler.login, "--hold", "session/new", opening.path] });
  opening.open();
  await hostler.run("locked", ["say at last"]);
  await open("locked");
  await button(page, "Log in").click();
  const dialog = page.getByRole("dialog", { name: "Log scripted in" });
  await expect(dialog).toContainText("hostler login scripted");
  await expect(dialog.getByRole("button", { name: /^Log in/ })).toHaveCount(2);

  // The login ends by opening a conversation, so holding that keeps its page on show.
  rmSync(opening.path);
  await button(dialog, "Log in: Use the browser").click();
  await expect(dialog).toContainText("Log in therehttps://login.invalid/");
  const link = dialog.getByRole("link", { name: "Open login.invalid" });
  await expect(link).toHaveAttribute("rel", "noopener noreferrer");
  opening.open();
  await expect(dialog).toBeHidden();
  await expect(transcript(page)).toContainText("Turn 2 completed");
  await expect(page.locator(".row.is-text")).toHaveText("at last");
});

test("a login that fails says why, and one in a terminal is followed by a retry", async ({
  page,
  hostler,
  open,
}) => {
  hostler.configure({
    flags: ["--login", hostler.login, "--refuse", "authenticate", "-32603 no key is set"],
  });
  await hostler.run("locked", ["say at last"]);
  await open();
  await button(page, "Log in").click();
  const dialog = page.getByRole("dialog");
  await button(dialog, "Log in: Use a key").click();
  await expect(dialog.getByRole("alert")).toContainText("no key is set");

  hostler.write(hostler.login, "typed");
  await button(dialog, "Retry the turn").click();
  await expect(dialog).toBeHidden();
  await expect(page.locator(".item-reply")).toHaveText("at last");
});
