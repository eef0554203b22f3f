import type { Page } from "@playwright/test";
import { stageDemo } from "./support/demo";
import { PHONE } from "./support/devices";
import { button, expect, sessionAction, test } from "./support/fixtures";
import { preferLocalBundle } from "./support/localBundle";
import { tour } from "./support/screens";

test.use(PHONE);

/** The controls that are too small for a finger. A line of a diff and a link in text may be. */
function smallTargets(page: Page): Promise<string[]> {
  return page.evaluate(() => {
    const controls = "button, a, select, input, textarea, summary";
    const scope = document.querySelector("dialog[open]") ?? document;
    return [...scope.querySelectorAll(controls)].flatMap((control) => {
      const target = control.closest("label, .picker") ?? control;
      const { width, height } = target.getBoundingClientRect();
      const isExempt =
        control.matches(".gutter, .terminal-frame *") ||
        getComputedStyle(target).display === "inline" ||
        !control.checkVisibility({ visibilityProperty: true });
      if (isExempt || Math.round(Math.min(width, height)) >= 44) return [];
      const name = (control.ariaLabel ?? control.textContent ?? "").slice(0, 20);
      const place = `.${target.parentElement?.className} > ${target.localName}.${target.className}`;
      return [`${place} "${name}" ${Math.round(width)}x${Math.round(height)}`];
    });
  });
}

test("every control is large enough for a finger", async ({ page, hostler, open }) => {
  test.slow();
  await stageDemo(hostler);
  await open();
  const small = new Set<string>();
  await tour(page, hostler, async () => {
    for (const target of await smallTargets(page)) small.add(target);
  });
  expect([...small]).toEqual([]);
});

test("a toast leaves the header free", async ({ page, hostler, open }) => {
  await hostler.cli(["run", "--name", "greet", "write a.txt one"]);
  await open("greet");
  // With no remote, the push fails in a toast.
  await sessionAction(page, "Push branch");
  const toast = await page.locator(".toast").boundingBox();
  const header = await page.locator(".page-header").boundingBox();
  expect(toast?.y).toBeGreaterThanOrEqual((header?.y ?? NaN) + (header?.height ?? NaN));
  await expect(button(page, "Close message")).toBeInViewport();
});

test("a phone that is signed out is sent to the QR code", async ({ page, hostler }) => {
  await hostler.cli(["ls"]);
  await preferLocalBundle(page);
  await page.goto(hostler.daemon.url);
  await expect(page.getByRole("main")).toContainText("Sign in a phone");
  await expect(page.getByRole("main")).not.toContainText("hostler open");
});
