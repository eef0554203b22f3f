import { chmodSync, readFileSync } from "node:fs";
import { createServer, get } from "node:http";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { button, expect, test, transcript } from "./support/fixtures";
import { say, update } from "./support/Hostler";

const MARKUP = "<img src=x onerror=alert(1)><script>alert(2)</script>";

/** Stands for an agent's dev server: another port of the same host. */
async function neighbour(port = 0) {
  const seen: string[] = [];
  const server = createServer((request, response) => {
    seen.push(JSON.stringify([request.url, request.headers]));
    response.setHeader("Content-Type", "text/html").end("<title>neighbour</title>");
  });
  await new Promise<void>((resolve) => server.unref().listen(port, "127.0.0.1", resolve));
  return { seen, server, url: `http://127.0.0.1:${(server.address() as AddressInfo).port}` };
}

test("hostile text stays text @phone", async ({ page, hostler, open }) => {
  const { url, seen } = await neighbour();
  const toolCall = {
    title: MARKUP,
    kind: "execute",
    rawInput: { command: "echo \u202egnp.exe" },
    content: [{ type: "content", content: { type: "text", text: "rm -rf src\recho hi" } }],
  };
  await hostler.run("hostile", [
    say(
      `${MARKUP}\n\n[run me](javascript:alert(3)) [data](data:text/html,x) [inside](/v1/health)\n\n`,
    ),
    say(
      `![beacon](${url}/pixel.png) <iframe src="${url}"></iframe>\n\n\`\`\`html\n${MARKUP}\n\`\`\``,
    ),
    update("plan", { entries: [{ content: MARKUP, status: "pending", priority: "low" }] }),
    `write <b>name.html ${MARKUP}`,
    `ask ${JSON.stringify({ toolCall })}`,
  ]);
  await open("hostile");
  const injected = page.locator("main :is(img, script, iframe, b)");
  await expect(page.getByRole("region", { name: "Approval" })).toContainText(
    "echo \\u{202e}gnp.exe",
  );
  await expect(page.getByRole("region", { name: "Approval" })).toContainText("rm -rf src\\u{d}");
  await expect(page.locator(".markdown").first()).toContainText(MARKUP);
  await expect(page.locator(".markdown").first()).toContainText("run me");
  await expect(page.locator(".markdown a")).toHaveText(["beacon"]);
  await expect(injected).toHaveCount(0);

  await page.getByRole("link", { name: /^Review/ }).click();
  await expect(page.getByRole("region", { name: "<b>name.html" })).toContainText(MARKUP);
  await expect(injected).toHaveCount(0);
  await page.goto(hostler.daemon.url);
  await expect(page.getByRole("article")).toContainText(MARKUP);
  await expect(injected).toHaveCount(0);
  expect(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth)).toBe(true);
  expect(seen).toEqual([]);
});

test("a link signs in once, and the token reaches no other port", async ({
  page,
  browser,
  hostler,
}) => {
  const { url, seen } = await neighbour();
  await hostler.cli(["run", "--name", "site", say(`[preview](${url}/)`)]);
  const link = await hostler.cli(["open", "--print", "site"]);
  await page.goto(link);
  const opening = page.context().waitForEvent("page");
  await transcript(page).getByRole("link", { name: "preview" }).click();
  const preview = await opening;
  await expect(preview).toHaveTitle("neighbour");
  expect(page.url()).not.toContain("sign-in");
  expect(await preview.evaluate(() => [window.opener, localStorage.length])).toEqual([null, 0]);
  expect(seen.join()).not.toMatch(/"(cookie|authorization)"/);
  expect(seen[0]).not.toContain('"referer"');

  const stranger = await browser.newPage();
  await stranger.goto(link);
  await expect(stranger.getByRole("heading", { name: "Sign in to Hostler" })).toBeVisible();
  await expect(stranger.getByRole("alert")).toBeVisible();
  await stranger.close();

  const tokens = () => hostler.api<{ name: string }[]>("tokens");
  const [token] = await tokens();
  await page.goto(await hostler.cli(["open", "--print"]));
  await expect(button(page, "Settings")).toBeVisible();
  expect(await tokens()).toEqual([token]);
  await hostler.cli(["token", "revoke", token?.name ?? ""]);
  await expect(page.getByRole("heading", { name: "Sign in to Hostler" })).toBeVisible();
});

test("a server that gets a stopped daemon's port is sent no token", async ({
  page,
  hostler,
  open,
}) => {
  await hostler.cli(["run", "--name", "left", "say hello"]);
  await open("left");
  const port = Number(new URL(hostler.daemon.url).port);
  await hostler.cli(["daemon", "stop"]);
  await expect(page.getByText("Reconnecting to Hostler")).toBeVisible();
  const { seen, server } = await neighbour(port);
  await expect.poll(() => seen.length).toBeGreaterThan(2);
  server.close().closeAllConnections();
  expect(seen.join()).not.toMatch(/bearer/i);
});

test("the files need no token, and go only to this origin", async ({ hostler }) => {
  await hostler.cli(["ls"]);
  const { url } = hostler.daemon;
  const status = (path: string, headers = {}) =>
    new Promise((resolve) =>
      get(url + path, { headers }, (answer) => resolve(answer.resume().statusCode)),
    );
  const policy = (await fetch(`${url}/sessions/any`)).headers.get("Content-Security-Policy");
  expect(policy).toContain("default-src 'none'");
  expect(policy).not.toContain("unsafe");
  expect(await (await fetch(`${url}/licenses.txt`)).text()).toContain("SIL Open Font License");
  expect(await status("/")).toBe(200);
  expect(await status("/assets/missing.js")).toBe(404);
  expect(await status("/v1/sessions")).toBe(401);
  expect(await status("/", { Host: "elsewhere.example" })).toBe(403);
  expect(await status("/", { Origin: "http://127.0.0.1:1" })).toBe(403);
});

test("`hostler open` hands the link to the browser, or else prints it", async ({
  page,
  hostler,
}) => {
  const [opener, opened] = [join(hostler.dir, "browser"), join(hostler.dir, "opened")];
  hostler.write(opener, `#!/bin/sh\nprintf %s "$1" > ${opened}\n`);
  chmodSync(opener, 0o755);
  expect(await hostler.cli(["open"], { BROWSER: "false" })).toContain("#sign-in=");
  expect(await hostler.cli(["open"], { BROWSER: opener })).toBe("");
  await expect(() => page.goto(readFileSync(opened, "utf8"))).toPass();
  await expect(page.getByRole("combobox", { name: "Project" })).toHaveValue(hostler.repo);

  await button(page, "Settings").click();
  await page.getByRole("menuitem", { name: "Sign out" }).click();
  await expect(page.getByRole("heading", { name: "Sign in to Hostler" })).toBeVisible();
  expect(await hostler.api("tokens")).toEqual([]);
});
