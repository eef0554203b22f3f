// Writes every screen to screenshots/, in both themes and at both sizes.

import { stageDemo } from "../tests/support/demo";
import { DESKTOP, PHONE } from "../tests/support/devices";
import { test } from "../tests/support/fixtures";
import { preferLocalBundle } from "../tests/support/localBundle";
import { tour } from "../tests/support/screens";
import { shootUi } from "./shootUi";

test("screenshots", async ({ browser, hostler }) => {
  await stageDemo(hostler);
  for (const [size, device] of Object.entries({ desktop: DESKTOP, phone: PHONE })) {
    for (const colorScheme of ["light", "dark"] as const) {
      const page = await browser.newPage({ ...device, colorScheme, deviceScaleFactor: 1.5 });
      await preferLocalBundle(page);
      await page.goto(await hostler.cli(["open", "--print"]));
      await page.getByRole("heading", { name: "Needs you" }).waitFor();
      await tour(page, hostler, async (name) => {
        await page.mouse.move(0, 0);
        await page.screenshot({ path: `screenshots/${name}-${size}-${colorScheme}.png` });
      });
      await page.close();
    }
  }
});

test("the terminal", async ({ browser, hostler }) => {
  await stageDemo(hostler);
  await hostler.cli(["check", "rate-limit"]);
  const page = await browser.newPage({
    viewport: { width: 1800, height: 900 },
    deviceScaleFactor: 1.5,
  });
  for (const [cols, rows] of [
    [80, 24],
    [120, 36],
    [190, 40],
  ] as const) {
    await shootUi(page, hostler, cols, rows);
  }
});

test("first screens", async ({ page, hostler, open }) => {
  const shoot = async (name: string) => {
    for (const [size, { viewport }] of Object.entries({ desktop: DESKTOP, phone: PHONE })) {
      for (const colorScheme of ["light", "dark"] as const) {
        await page.setViewportSize(viewport);
        await page.emulateMedia({ colorScheme });
        await page.screenshot({ path: `screenshots/${name}-${size}-${colorScheme}.png` });
      }
    }
  };
  hostler.configure({ agents: [] });
  await hostler.cli(["ls"]);
  await page.goto(hostler.daemon.url);
  await page.getByText("Sign in to Hostler").waitFor();
  await shoot("signed-out");
  await open();
  await page.getByText("Install an agent to begin").waitFor();
  await shoot("welcome");
});
