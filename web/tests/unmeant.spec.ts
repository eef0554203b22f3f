// No stray key or second click approves, cancels, merges or archives.

import type { Page } from "@playwright/test";
import { inspect } from "./support/audit";
import { button, expect, promptField, test, transcript } from "./support/fixtures";
import { update } from "./support/Hostler";

const approval = (page: Page) => page.getByRole("region", { name: "Approval", exact: true });
const heading = (page: Page) => page.getByRole("heading", { level: 1 });

/** The two halves of a double click, with the page's answer to the first in between. */
async function clickTwice(page: Page, name: string, between: () => Promise<void>) {
  await button(page, name).first().click();
  await between();
  await page.mouse.down({ clickCount: 2 });
  await page.mouse.up({ clickCount: 2 });
}

test("words go to the composer, after Start and wherever the focus is", async ({
  page,
  hostler,
  open,
}) => {
  await open();
  await page.getByRole("textbox", { name: "Directory" }).fill(hostler.repo);
  await promptField(page).fill("write a.txt one\nask");
  await page.getByRole("textbox", { name: "Name" }).fill("asker");
  await button(page, "Start").click();
  await expect(approval(page)).toBeVisible();
  await expect(promptField(page)).toBeFocused();

  // These begin with the keys that allow, deny, merge, sync and go to a page.
  for (const words of ["wait", "add a test", "do not", "make it so", "stop it", "go on"]) {
    await promptField(page).fill("");
    await page.keyboard.press("Escape");
    await page.keyboard.type(words);
    await expect(promptField(page)).toHaveValue(words);
  }
  await expect(page.getByRole("dialog")).toBeHidden();
  expect((await hostler.api("sessions/asker")).pending).toHaveLength(1);

  for (const key of ["Escape", "j", "a"]) await page.keyboard.press(key);
  await expect(transcript(page)).toContainText("permission: allow");
});

test("in Needs you a key answers one item, and the focus keeps its place", async ({
  page,
  hostler,
  open,
}) => {
  for (const name of ["first", "second", "third"]) {
    await hostler.run(name, ["ask", "sleep 100"]);
    await hostler.until(name, "waiting");
  }
  await open();
  const item = (name: string) => page.getByRole("article", { name });
  await item("first").focus();
  await page.keyboard.type("wait");
  await expect(item("first")).not.toBeFocused();

  await item("second")
    .getByRole("button", { name: /^Allow/ })
    .first()
    .click();
  await expect(item("second")).toBeHidden();
  await expect(page.getByRole("region", { name: "All items" })).toBeFocused();
  for (const key of ["a", "Escape", "j"]) await page.keyboard.press(key);
  await expect(item("third")).toBeFocused();
  for (const name of ["first", "third"]) {
    expect((await hostler.api(`sessions/${name}`)).pending).toHaveLength(1);
  }
});

test("a second click acts on nothing that the first has put there", async ({
  page,
  hostler,
  open,
}) => {
  const end = hostler.gate("end");
  await hostler.run("work", [end.wait]);
  await open("work");
  const queued = page.getByRole("list", { name: "Queued prompts" }).getByRole("listitem");
  for (const prompt of ["say one", "say two", "say three"]) {
    await promptField(page).fill(prompt);
    await clickTwice(page, "Queue", () => expect(promptField(page)).toHaveValue(""));
  }
  await expect(queued).toHaveCount(3);
  // The queue grows upwards, so the row above takes the place of the last one.
  await button(queued.last(), "Withdraw").click();
  await expect(queued).toHaveCount(2);
  await page.mouse.down({ clickCount: 2 });
  await page.mouse.up({ clickCount: 2 });

  await clickTwice(page, "New session", () => expect(page.getByRole("dialog")).toBeVisible());
  await button(page.getByRole("dialog"), "Close").click();
  end.open();
  await hostler.until("work", "completed");
  const statuses = (await hostler.api("sessions/work")).turns?.map(({ status }) => status);
  expect(statuses).toEqual(["completed", "completed", "completed", "cancelled"]);
});

test("a whole name wins in the palette, the search and the slash commands", async ({
  page,
  hostler,
  open,
}) => {
  const availableCommands = ["autocompact", "compact-all", "compact"].map((name) => ({
    name,
    description: "",
  }));
  await hostler.run("archive", ["say hello"], ["--draft"]);
  await hostler.run("fix-1", [update("available_commands_update", { availableCommands })]);
  await hostler.run("fix-12", ["say begun", "sleep 100"]);
  await open("fix-12");
  await expect(button(page, "Interrupt")).toBeVisible();
  const first = page.getByRole("option", { selected: true });
  const search = async (words: string) => {
    await page.keyboard.press("Control+k");
    await page.getByRole("combobox", { name: /^Search/ }).fill(words);
  };
  for (const words of ["", "a", "st", "in"]) {
    await search(words);
    await expect(page.getByRole("dialog").locator(first)).not.toHaveText(
      /^(Interrupt|Archive|Stop)$/,
    );
  }
  for (const name of ["archive", "fix-1", "fix-12"]) {
    await search(name);
    await page.keyboard.press("Enter");
    await expect(heading(page)).toHaveText(name);
  }
  await page.getByRole("searchbox").fill("fix-1");
  await page.keyboard.press("Enter");
  await expect(heading(page)).toHaveText("fix-1");

  await promptField(page).fill("/compact");
  await expect(page.getByRole("listbox").getByRole("option")).toHaveCount(3);
  await page.keyboard.press("Enter");
  await expect(promptField(page)).toHaveValue("/compact ");
  expect(await hostler.api("sessions/fix-12")).toMatchObject({ status: "running" });
});

test("a long request says that there is more, and its key shows that first @phone", async ({
  page,
  hostler,
  open,
}) => {
  const command = [...Array(40).keys()].map((n) => `echo ${n}`).join("\n");
  const toolCall = {
    title: "Run",
    kind: "execute",
    rawInput: { command: `${command}\nrm -r src` },
  };
  await hostler.run("asker", [`ask ${JSON.stringify({ toolCall })}`]);
  await open("asker");
  const more = button(page, "Show the whole request");
  await expect(more).toBeInViewport();
  await inspect(page, "long-approval");
  for (const key of ["j", "a"]) await page.keyboard.press(key);
  await expect(more).toBeHidden();
  const shown = approval(page).locator(".tool-input");
  expect(await shown.evaluate((box) => box.scrollHeight <= box.clientHeight)).toBe(true);
  expect((await approval(page).boundingBox())?.height).toBeGreaterThan(41 * 16);
  expect((await hostler.api("sessions/asker")).pending).toHaveLength(1);
});
