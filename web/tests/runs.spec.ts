import { once } from "node:events";
import { type AddressInfo, connect, createServer } from "node:net";
import type { Page } from "@playwright/test";
import { inspect } from "./support/audit";
import { button, expect, test } from "./support/fixtures";
import type { Hostler } from "./support/Hostler";
import { hold } from "./support/hold";
import { preferLocalBundle } from "./support/localBundle";

const SERVE = "exec python3 -m http.server -b 127.0.0.1 $PORT";
const region = (page: Page, name: string) => page.getByRole("region", { name, exact: true });

async function withService(hostler: Hostler, command: string): Promise<void> {
  await hostler.cli(["run", "--name", "shop", "say done"]);
  await hostler.api("sessions/shop/services", { name: "web", command: ["sh", "-c", command] });
}

test("loading and offline do not pass for nothing running", async ({ page, hostler, open }) => {
  await withService(hostler, SERVE);
  await hostler.cli(["stop", "shop"]);
  await open("shop");
  const release = await hold(page, /\/(processes|services)(\?|$)/);
  await page.getByRole("link", { name: "Runs" }).click();
  const [processes, services] = [region(page, "Processes"), region(page, "Services")];
  await expect(processes).toContainText("Loading…");
  await expect(services).toContainText("Loading…");
  release();
  await expect(processes).toContainText("The agent is not running.");
  await expect(services.getByRole("link")).toBeVisible();
  await expect(page.getByText(/^The worktree takes \d/)).toBeVisible();

  await hostler.cli(["daemon", "stop"]);
  await expect(processes).toContainText("Not known until Hostler answers.");
  await expect(services).toContainText("Not known until Hostler answers.");
  await expect(services.getByRole("link")).toBeHidden();
});

test("a service is a link once it listens, and can be removed once it has ended @phone", async ({
  page,
  hostler,
  open,
}) => {
  const gate = hostler.gate("listen");
  await withService(hostler, `until [ -e ${gate.path} ]; do sleep 0.05; done; ${SERVE}`);
  await open("shop");
  await page.getByRole("link", { name: "Runs" }).click();
  const services = region(page, "Services");
  await expect(services).toContainText("does not listen on port");
  await expect(services.locator("a, .is-finished")).toHaveCount(0);
  await inspect(page, "service-silent");
  gate.open();
  await expect(services.getByRole("link", { name: /^port/ })).toBeVisible();
  await expect(button(page, "Remove web")).toBeHidden();
  await button(page, "Stop web").click();
  await button(page, "Remove web").click();
  await expect(services).toContainText("None.");
  expect(await hostler.api("sessions/shop/services")).toEqual([]);
});

test("behind a proxy a service's port is named, and is no link", async ({ page, hostler }) => {
  const proxy = createServer((client) => {
    const daemon = connect(Number(new URL(hostler.daemon.url).port), "127.0.0.1");
    client.on("error", () => daemon.destroy());
    daemon.on("error", () => client.destroy());
    client.pipe(daemon).pipe(client);
  });
  await once(proxy.listen(0, "127.0.0.1").unref(), "listening");
  const address = `http://127.0.0.1:${(proxy.address() as AddressInfo).port}`;
  hostler.configure({ settings: `public_url = "${address}"` });
  await withService(hostler, SERVE);
  await preferLocalBundle(page);
  const { public_url } = await hostler.api<{ public_url: string }>("sign-in-links", {});
  await page.goto(public_url);
  await page
    .getByRole("navigation", { name: "Sessions" })
    .getByRole("link", { name: /shop/ })
    .click();
  await page.getByRole("link", { name: "Runs" }).click();
  await expect(region(page, "Services")).toContainText(/Listens on port \d+ of Hostler's machine/);
  await expect(region(page, "Services").getByRole("link")).toBeHidden();
  proxy.close();
});

test("processes of one program differ by their arguments", async ({ page, hostler, open }) => {
  await hostler.cli(["ls"]);
  await hostler.run("two", ["sleep 1001 | sleep 1002"], ["--agent", "shell"]);
  await open("two");
  await page.getByRole("link", { name: "Runs" }).click();
  await expect(button(region(page, "Processes"), "sleep 1001")).toBeVisible();
  await expect(button(region(page, "Processes"), "sleep 1002")).toBeVisible();
});

test("a new service's command survives a reload", async ({ page, hostler, open }) => {
  await hostler.cli(["run", "--name", "shop", "say done"]);
  await open("shop");
  await page.getByRole("link", { name: "Runs" }).click();
  await button(page, "New service").click();
  await page.getByRole("textbox", { name: "Command" }).fill("npm run dev");
  await page.reload();
  await button(page, "New service").click();
  await expect(page.getByRole("textbox", { name: "Command" })).toHaveValue("npm run dev");
});
