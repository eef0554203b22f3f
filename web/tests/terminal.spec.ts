import { expect, test } from "./support/fixtures";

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
