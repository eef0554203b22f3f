import { createServer, type IncomingHttpHeaders } from "node:http";
import type { AddressInfo } from "node:net";
import type { Page } from "@playwright/test";
import { button, expect, test, transcript } from "./support/fixtures";
import { type Hostler, question } from "./support/Hostler";

const card = (page: Page) => page.getByRole("region", { name: "Question", exact: true });

/** The result that the scripted agent says it got. */
async function received(hostler: Hostler, name: string): Promise<unknown> {
  await hostler.until(name, "completed");
  return JSON.parse((await hostler.cli(["logs", name, "--text"])).replace("answer: ", ""));
}

const DATABASES = [
  { const: "pg", title: "Postgres", description: "Needs a <b>server</b>" },
  { const: "lite", title: "SQLite" },
];
const SETUP = question(
  "How should it be set up?",
  {
    db: { type: "string", title: "Database", oneOf: DATABASES },
    db_note: { type: "string", title: "More about it" },
    port: { type: "integer", title: "Port", minimum: 1024 },
    ratio: { type: "number", title: "Ratio", default: 0.5 },
    extras: { type: "array", title: "Extras", items: { enum: ["cache", "queue", "search"] } },
    hosts: { type: "array", title: "Hosts", items: { type: "string" } },
    tls: { type: "boolean", title: "Use TLS", default: true },
    prefix: { type: "string", title: "Prefix", default: "shop_" },
    size: { type: "string", title: "Size", enum: ["small", "large"] },
    password: { type: "string", title: "Password", format: "password" },
    constructor: { type: "string", title: "Left blank" },
  },
  ["db", "port"],
);

test("a form with every kind of field is checked, kept and answered @phone", async ({
  page,
  hostler,
  open,
}) => {
  await hostler.run("setup", [SETUP]);
  await open("setup");
  const form = card(page);
  const port = form.getByRole("spinbutton", { name: "Port" });
  await expect(form).toContainText("Needs a <b>server</b>");
  await expect(form.getByRole("spinbutton", { name: "Ratio" })).toHaveValue("0.5");
  await expect(form.getByRole("radio", { name: "Yes" })).toBeChecked();

  await button(form, "Answer").click();
  await expect(form.getByRole("group", { name: "Database" })).toContainText("This needs a value.");
  await form.getByRole("radio", { name: "Postgres" }).check();
  await expect(form.getByRole("alert")).toBeHidden();
  await form.getByLabel("More about it").fill("version 17");
  await port.fill("80");
  await form.getByRole("checkbox", { name: "search" }).check();
  await form.getByRole("checkbox", { name: "cache" }).check();
  await form.getByLabel("Hosts").fill("a\n\nb\n");
  await form.getByRole("radio", { name: "No", exact: true }).check();
  await form.getByLabel("Prefix").fill("");
  await form.getByRole("radio", { name: "large" }).check();
  await button(form, "Clear the choice").click();
  await form.getByLabel("Password").fill("hunter2");
  await button(form, "Answer").click();
  await expect(port).toHaveAccessibleDescription("This must be at least 1024.");
  await expect(port).toBeFocused();
  await port.fill("5432");

  await hostler.api("sessions/setup/turns", { prompt: "say later" });
  await button(page, "Withdraw").click();
  await expect(transcript(page)).toContainText("Turn 2 withdrawn");
  await expect(form.getByLabel("Password")).toHaveValue("hunter2");
  expect(await page.evaluate(() => JSON.stringify(localStorage))).not.toContain("hunter2");
  await page.reload();
  await expect(port).toHaveValue("5432");
  await form.getByLabel("Password").fill("hunter2");
  await button(form, "Answer").click();

  expect(await received(hostler, "setup")).toEqual({
    action: "accept",
    content: {
      ...{ db: "pg", db_note: "version 17", port: 5432, ratio: 0.5, extras: ["cache", "search"] },
      ...{ hosts: ["a", "b"], tls: false, prefix: "", password: "hunter2" },
    },
  });
  const exchange = page.locator(".exchange");
  await expect(exchange).toContainText(/How should it be set up\?Database\s*Postgres/);
  await expect(exchange).toContainText(/Password\s*\(hidden\)/);
  await expect(form).toBeHidden();
  expect(await page.evaluate(() => JSON.stringify(localStorage))).not.toContain("version 17");
});

test("a question is answered in Needs you after the daemon is killed @phone", async ({
  page,
  hostler,
  open,
}) => {
  await hostler.run("asker", ["question"]);
  await open();
  const item = page.getByRole("article", { name: "asker" });
  await expect(page).toHaveTitle("(1) Needs you · Hostler");
  await item.getByRole("radio", { name: "SQLite" }).check();
  process.kill(hostler.daemon.pid, "SIGKILL");

  const banner = page.getByText("Reconnecting to Hostler");
  await expect(banner).toBeVisible();
  await button(item, "Answer").click();
  await expect(item.getByRole("alert")).toContainText("Hostler cannot be reached");
  await hostler.cli(["ls"]);
  await expect(banner).toBeHidden();
  await expect(item.getByRole("radio", { name: "SQLite" })).toBeChecked();
  await button(item, "Answer").click();
  expect(await received(hostler, "asker")).toEqual({ action: "accept", content: { db: "lite" } });
});

test("a question is announced, and no key for an approval answers it", async ({
  page,
  hostler,
  open,
}) => {
  const [shown, posted]: [string[], string[]] = [[], []];
  await page.exposeFunction("noteNotification", (text: string) => shown.push(text));
  await page.addInitScript(`window.Notification = class {
    static requestPermission = async () => "granted";
    constructor(title, { body }) { noteNotification(title + " / " + body); }
  }`);
  await open();
  await button(page, "Settings").click();
  await page.getByRole("menuitem", { name: "Turn notifications on" }).click();
  await expect(page.getByText("Notifications are on only while a tab is open")).toBeVisible();
  await hostler.run("asker", ["question"]);
  await expect.poll(() => shown).toEqual(["asker / Needs an answer: Which database?"]);
  await expect(page.locator(".count[data-urgent=true]")).toHaveText("1");
  await expect(page.getByRole("link", { name: /^Needs an answer asker/ })).toBeVisible();

  page.on("request", (request) => {
    if (request.url().includes("/questions/")) posted.push(request.postData() ?? "");
  });
  await page.getByRole("radio", { name: "SQLite" }).check();
  await page.keyboard.press("Escape");
  await expect(page.getByRole("article", { name: "asker" })).toBeFocused();
  for (const key of ["a", "d", "Enter"]) await page.keyboard.press(key);
  await expect(card(page).getByRole("radio", { name: "SQLite" })).toBeChecked();
  for (const key of ["a", "d"]) await page.keyboard.press(key);
  await button(card(page), "Decline").click();
  expect(await received(hostler, "asker")).toEqual({ action: "decline" });
  expect(posted).toEqual(['{"action":"decline"}']);
  await expect(transcript(page)).toContainText("Which database?You declined to answer.");
});

test("an answer that comes second is no error", async ({ page, hostler, open }) => {
  await hostler.run("asker", ["question"]);
  await open("asker");
  await page.route("**/questions/1", async (route) => {
    await hostler.api("sessions/asker/questions/1", { content: { db: "pg" } });
    await route.continue();
  });
  await page.getByRole("radio", { name: "SQLite" }).check();
  await button(page, "Answer").click();
  await expect(page.getByText("That has been answered already.")).toBeVisible();
  await expect(page.locator(".exchange")).toContainText("Postgres");
  await expect(page.getByRole("alert")).toHaveCount(0);
});

test("a question whose turn is cancelled is shown as withdrawn", async ({
  page,
  hostler,
  open,
}) => {
  await hostler.run("asker", ["question"]);
  await open("asker");
  await expect(card(page)).toBeVisible();
  await button(page, "Interrupt").click();
  await expect(transcript(page)).toContainText("Withdrawn before it was answered.");
  await expect(card(page)).toBeHidden();
});

test("a page is shown by its address, and opened only by a click @phone", async ({
  page,
  hostler,
  open,
}) => {
  const visits: IncomingHttpHeaders[] = [];
  const site = createServer((request, response) => {
    visits.push(request.headers);
    response.end("Signed in");
  });
  await new Promise<void>((resolve) => site.listen(0, "127.0.0.1", resolve));
  try {
    const host = `127.0.0.1:${(site.address() as AddressInfo).port}`;
    const url = `http://${host}/authorize?state=${"abc".repeat(60)}`;
    const asked = { mode: "url", message: "Sign in to the tracker", elicitationId: "e", url };
    await hostler.run("link", [`question ${JSON.stringify(asked)}`]);
    await open("link");
    await expect(card(page).getByText(url)).toBeInViewport({ ratio: 1 });
    expect(visits).toEqual([]);

    const opening = page.context().waitForEvent("page");
    await page.getByRole("link", { name: `Open ${host}` }).click();
    const opened = await opening;
    await expect(opened.getByText("Signed in")).toBeVisible();
    expect(await opened.evaluate(() => window.opener)).toBeNull();
    expect(visits[0]?.referer).toBeUndefined();
    await opened.close();
    expect(await received(hostler, "link")).toEqual({ action: "accept" });
    await expect(page.locator(".exchange")).toContainText(url);
  } finally {
    site.close();
    site.closeAllConnections();
  }
});
