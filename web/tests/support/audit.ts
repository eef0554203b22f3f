import { AxeBuilder } from "@axe-core/playwright";
import { expect, type Page, test } from "@playwright/test";

/** Only contrast depends on the theme, so only that is checked twice. */
export async function audit(page: Page, screen: string): Promise<void> {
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

/** Audits a screen that the demonstration cannot reach. `SCREENSHOTS=1` also saves it. */
export async function inspect(page: Page, screen: string): Promise<void> {
  await audit(page, screen);
  if (!process.env.SCREENSHOTS) return;
  for (const colorScheme of ["dark", "light"] as const) {
    await page.emulateMedia({ colorScheme });
    const size = test.info().project.name;
    await page.screenshot({ path: `screenshots/${screen}-${size}-${colorScheme}.png` });
  }
}
