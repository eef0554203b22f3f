// Searching transcripts and the archive, and the names that sessions are found by.

import type { Page } from "@playwright/test";
import { inspect } from "./support/audit";
import { button, expect, sessionAction, test, transcript } from "./support/fixtures";
import { update } from "./support/Hostler";

const marked = (page: Page) => transcript(page).locator(".row[aria-current]");
const options = (page: Page) => page.getByRole("dialog").getByRole("option");

async function search(page: Page, words: string) {
  await page.keyboard.press("Control+k");
  await page.getByRole("combobox", { name: /^Search/ }).fill(words);
}

test("a hit opens a long transcript at its message, and again after a reload @phone", async ({
  page,
  hostler,
  open,
}) => {
  const call = { toolCallId: "found", title: "Feed the okapi", status: "completed" };
  hostler.onPrompt("ask the narwhal", ["calls 150", "say the quokka is <b>here</b>", "calls 150"]);
  hostler.onPrompt("go on", [update("tool_call", call), "stream 600 80"]);
  for (const prompt of ["calls 150", "ask the narwhal", "go on"]) {
    const how = prompt === "calls 150" ? ["run", "--name", "long"] : ["send", "long"];
    await hostler.cli([...how, prompt]);
  }
  await open();
  const messages = {
    quokk: "the quokka is <b>here</b>",
    narwhal: "ask the narwhal",
    okapi: "Feed the okapi",
  };
  for (const [words, message] of Object.entries(messages)) {
    await search(page, words);
    await expect(options(page).locator("mark")).toHaveText([new RegExp(`^${words}`)]);
    await options(page).click();
    await expect(marked(page)).toContainText(message);
    await expect(page.getByText("Turn 3 completed")).toBeAttached();
    await expect(marked(page)).toBeInViewport();
  }
  expect((await fetch(page.url())).status).toBe(200);
  await page.reload();
  await expect(page.getByText("Turn 3 completed")).toBeAttached();
  await expect(marked(page)).toBeInViewport();
  await inspect(page, "search-hit");
  await button(page, "Latest").click();
  await expect(page.getByText("Turn 3 completed")).toBeInViewport();
});

test("search reaches the archive, and older hits", async ({ page, hostler, open }) => {
  await hostler.cli(["run", "--name", "heron-notes", "say hello"]);
  await hostler.cli(["send", "heron-notes", "sh echo her''on nests"]);
  await hostler.cli(["archive", "heron-notes"]);
  const calls = [...Array(25).keys()].map((n) =>
    update("tool_call", { toolCallId: `${n}`, title: `Count ibis ${n}`, status: "completed" }),
  );
  hostler.onPrompt("count", calls);
  await hostler.cli(["run", "--name", "many", "count"]);
  await open();
  await search(page, "ibis");
  await options(page).filter({ hasText: "Show older messages" }).click();
  await expect(options(page)).toHaveCount(25);
  await search(page, "nowhere");
  await expect(page.getByRole("dialog")).toContainText("Nothing matches.");
  await page.keyboard.press("Escape");

  await page.getByRole("searchbox").fill("heron");
  await page.keyboard.press("Enter");
  await expect(options(page)).toHaveText([/^heron-notes/, /^heron nests.*heron-notes, archived/]);
  await inspect(page, "search");
  await options(page).last().click();
  await expect(marked(page)).toContainText("heron nests");
  await expect(transcript(page)).toContainText("This session is archived.");
});

test("a session is renamed, and its agent's title is beside the name", async ({
  page,
  hostler,
  open,
}) => {
  await hostler.cli(["run", "--name", "taken", "say hello"]);
  await hostler.cli([
    "run",
    "--name",
    "old",
    update("session_info_update", { title: "Tidy the cart" }),
  ]);
  await open();
  await expect(page.getByRole("article", { name: "old" }).locator("header")).toContainText(
    "Tidy the cart",
  );
  await page.goto(`${hostler.daemon.url}/sessions/old`);
  await sessionAction(page, "Rename…");
  await page.keyboard.type("taken");
  await page.keyboard.press("Enter");
  await expect(page.getByRole("dialog").getByRole("alert")).toContainText("taken");
  await page.getByRole("textbox", { name: "Name" }).fill("cart");
  await button(page, "Rename").click();
  await expect(page.getByRole("dialog")).toBeHidden();
  await page.reload();
  await expect(page.getByRole("heading", { level: 1 })).toHaveText("cart");
  await search(page, "tidy");
  await expect(options(page).first()).toContainText("cart Tidy the cart");
});
