import type { Page } from "@playwright/test";
import { PHONE } from "./support/devices";
import { button, expect, test } from "./support/fixtures";
import type { Hostler } from "./support/Hostler";
import { hold } from "./support/hold";
import { preferLocalBundle } from "./support/localBundle";

const screenOf = (page: Page) => page.locator(".xterm-rows");
const tab = (page: Page, name: string) => page.getByRole("link", { name, exact: true });

async function startShell(hostler: Hostler): Promise<void> {
  await hostler.cli(["ls"]);
  await hostler.api("sessions", { name: "term", agent: "terminal", cwd: hostler.repo });
  await hostler.api("sessions/term/ensure", {});
}

async function run(page: Page, command: string): Promise<void> {
  await expect(screenOf(page)).toContainText(/[$#]/);
  await page.getByRole("textbox", { name: "Terminal input" }).focus();
  await page.keyboard.type(`${command}\n`);
}

test("a terminal takes keys, draws colours and outlives the daemon", async ({
  page,
  hostler,
  open,
}) => {
  await hostler.cli(["ls"]);
  await hostler.api("sessions", { name: "term", agent: "terminal", cwd: hostler.repo });
  await hostler.api("sessions/term/ensure", {});
  await open("term");
  const screen = page.locator(".xterm-rows");
  await expect(screen).toContainText(/[$#]/);
  await page.keyboard.type("printf '\\033[38;2;255;200;100m%s\\033[m\\n' $((6 * 7))\n");
  await expect(screen.getByText("42", { exact: true })).toHaveCSS("color", "rgb(255, 200, 100)");
  await expect(screen).toHaveCSS("font-size", "13px");

  await hostler.cli(["daemon", "restart"]);
  await expect(async () => {
    await page.keyboard.type("\necho $((7 * 8))\n");
    await expect(screen).toContainText("56", { timeout: 1000 });
  }).toPass();
  await expect(screen).toContainText("42");
  await page.keyboard.type("exit\n");
  await expect(page.getByText("The program is not running.")).toBeVisible();
});

test("keys that are typed while the terminal loads all arrive", async ({ page, hostler, open }) => {
  await startShell(hostler);
  await open();
  const release = await hold(page, /\/viewers-.*\.js$/);
  await page.goto(`${hostler.daemon.url}/sessions/term`, { waitUntil: "commit" });
  await expect(page.getByText("Loading the terminal…")).toBeVisible();
  await page.keyboard.type("echo touch ");
  release();
  await page.keyboard.type("$((6 * 7))\n");
  await expect(screenOf(page).getByText("touch 42", { exact: true })).toBeVisible();
  await expect(page.getByRole("dialog")).toBeHidden();
});

test("keys that are typed with no connection are sent later, or discarded", async ({
  page,
  hostler,
  open,
}) => {
  await startShell(hostler);
  await open("term");
  await run(page, "seq 1001 1100");
  await expect(screenOf(page)).toContainText("1100");
  const release = await hold(page, /\/v1\/health$/);
  await hostler.cli(["daemon", "restart"]);
  await expect(page.getByRole("main").getByText("Connecting…", { exact: true })).toBeVisible();
  await page.keyboard.type("echo mistake\n");
  await button(page, "Discard").click();
  await page.keyboard.type("echo touch $((6 * 7))\n");
  await expect(page.getByText("What you typed will be sent.")).toBeVisible();
  release();
  await expect(screenOf(page).getByText("touch 42", { exact: true })).toBeVisible();
  await expect(screenOf(page)).not.toContainText("mistake");
  await page.keyboard.press("Shift+PageUp");
  await expect(screenOf(page)).toContainText("1040");
});

test("the scrollback outlasts a visit to another view or page", async ({ page, hostler, open }) => {
  await startShell(hostler);
  await open("term");
  await run(page, "seq 1001 1100");
  await expect(screenOf(page)).toContainText("1100");
  await tab(page, "Runs").click();
  await tab(page, "Board").click();
  await page.goBack();
  await tab(page, "Terminal").click();
  await run(page, "echo $((6 * 7))");
  await expect(screenOf(page).getByText("42", { exact: true })).toBeVisible();
  await expect(screenOf(page)).not.toContainText("1040");
  await page.keyboard.press("Shift+PageUp");
  await expect(screenOf(page)).toContainText("1040");
});

test("a program's last output stays after it exits, and after a reload", async ({
  page,
  hostler,
  open,
}) => {
  await startShell(hostler);
  await open("term");
  await run(page, "seq 20000; echo last $((6 * 7)); exit 3");
  await expect(button(page, "Start")).toBeVisible();
  await expect(screenOf(page)).toContainText("last 42");
  await expect(page.getByText("It exited with status 3.")).toBeVisible();
  await page.reload();
  await expect(page.getByText("It exited with status 3.")).toBeVisible();
  await expect(screenOf(page)).toContainText("last 42");
  await button(page, "Start").click();
  await expect(screenOf(page)).toContainText("Begin");
  await run(page, "echo $((7 * 8))");
  await expect(screenOf(page).getByText("56", { exact: true })).toBeVisible();
});

test("a long line is whole after narrowing and reloading", async ({ page, hostler, open }) => {
  await startShell(hostler);
  await open("term");
  await run(page, "printf '%090d' 0; echo end$((6 * 7))");
  await expect(screenOf(page)).toContainText("0end42");
  await page.setViewportSize({ width: 500, height: 900 });
  await expect(screenOf(page).locator("> div", { hasText: "0".repeat(90) })).toHaveCount(0);
  // The answer comes after the daemon has taken the new size.
  await run(page, "echo $((7 * 8))");
  await expect(screenOf(page).getByText("56", { exact: true })).toBeVisible();
  await page.reload();
  await expect(screenOf(page)).toContainText(`${"0".repeat(90)}end42`);
});

test("the desktop takes its size back after a phone has looked", async ({
  page,
  hostler,
  open,
}) => {
  await startShell(hostler);
  await open("term");
  const columns = async (on: Page, mark: string) => {
    await run(on, `echo ${mark}=$(stty size).`);
    const answer = new RegExp(`${mark}=\\d+ (\\d+)\\.`);
    await expect(screenOf(on)).toContainText(answer);
    return Number(answer.exec(await screenOf(on).innerText())?.[1]);
  };
  const wide = await columns(page, "a");
  const phone = await page.context().newPage();
  await preferLocalBundle(phone);
  await phone.setViewportSize(PHONE.viewport);
  await phone.goto(page.url());
  expect(await columns(phone, "b")).toBeLessThan(wide / 2);
  await page.locator(".xterm").click();
  expect(await columns(page, "c")).toBe(wide);
});

test.describe("on a touch screen", () => {
  test.use(PHONE);

  async function dragDown(page: Page, pixels: number): Promise<void> {
    const devtools = await page.context().newCDPSession(page);
    const touch = (type: "touchStart" | "touchMove" | "touchEnd", ...heights: number[]) =>
      devtools.send("Input.dispatchTouchEvent", {
        type,
        touchPoints: heights.map((y) => ({ x: 200, y })),
      });
    await touch("touchStart", 400);
    for (let step = 1; step <= 5; step++) await touch("touchMove", 400 + (pixels * step) / 5);
    await touch("touchEnd");
  }

  test("a finger scrolls the terminal", async ({ page, hostler, open }) => {
    await startShell(hostler);
    await open("term");
    await run(page, "seq 1001 1100");
    await expect(screenOf(page)).toContainText("1100");
    await expect(screenOf(page)).not.toContainText("1060");
    await dragDown(page, 350);
    await expect(screenOf(page)).toContainText("1060");
  });

  test("arrows and drags follow the cursor mode, in landscape too", async ({
    page,
    hostler,
    open,
  }) => {
    await startShell(hostler);
    await open("term");
    // As `less` does: the alternate screen, and application cursor mode.
    await run(page, "printf '\\033[?1049h\\033[?1h%s' $((6 * 7)); cat");
    await expect(screenOf(page)).toHaveText(/^\s*42\s*$/);
    await dragDown(page, -100);
    await expect(screenOf(page)).toContainText("^[OB^[OB");
    await page.setViewportSize({ width: PHONE.viewport.height, height: PHONE.viewport.width });
    await button(page, "↑").tap();
    await expect(screenOf(page)).toContainText("^[OA");
  });
});
