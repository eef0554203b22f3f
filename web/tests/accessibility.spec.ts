import { AxeBuilder } from "@axe-core/playwright";
import type { Page } from "@playwright/test";
import { stageDemo } from "./support/demo";
import { expect, test } from "./support/fixtures";
import { tour } from "./support/screens";

/** Only contrast depends on the theme, so only that is checked twice. */
async function audit(page: Page, screen: string): Promise<void> {
  for (const colorScheme of ["dark", "light"] as const) {
    await page.emulateMedia({ colorScheme });
    const axe = new AxeBuilder({ page }).setLegacyMode().options({ resultTypes: ["violations"] });
    const { violations } = await (colorScheme === "dark"
      ? axe.withRules("color-contrast")
      : axe
    ).analyze();
    const serious = violations
      .filter(({ impact }) => impact === "serious" || impact === "critical")
      .flatMap(({ id, nodes }) =>
        nodes.map((node) => `${id}: ${node.target} ${node.any[0]?.message}`),
      );
    expect.soft(serious, `${screen}, ${colorScheme}`).toEqual([]);
  }
}

test("axe finds nothing serious on any screen @phone", async ({ page, hostler, open }) => {
  test.slow();
  await stageDemo(hostler);
  await page.goto(hostler.daemon.url);
  await page.getByText("Sign in to Hostler").waitFor();
  await audit(page, "signed out");
  await open();
  await tour(page, hostler, (screen) => audit(page, screen));
});

test("nor on the first screen", async ({ page, open }) => {
  await open();
  await page.getByText("Start your first session").waitFor();
  await audit(page, "welcome");
});
