import { test as base, expect, type Page } from "@playwright/test";
import { Forge } from "./Forge";
import { Hostler } from "./Hostler";
import { preferLocalBundle } from "./localBundle";

export { expect };

/** Collects what no page may do: throw, break its policy, or ask another origin for anything. */
function watchForFaults(page: Page, faults: string[]): void {
  page.on("pageerror", (error) => faults.push(error.stack ?? error.message));
  page.on("dialog", (dialog) => faults.push(`a ${dialog.type()} opened`) && dialog.dismiss());
  page.on("console", (message) => {
    if (/Content Security Policy|Trusted/i.test(message.text())) faults.push(message.text());
  });
  page.on("request", (request) => {
    const isOwn = new URL(request.url()).origin === new URL(page.url()).origin;
    if (!isOwn && !request.isNavigationRequest() && !request.url().startsWith("data:")) {
      faults.push(`requested ${request.url()}`);
    }
  });
}

interface Fixtures {
  hostler: Hostler;
  /** Takes `hostler` offline, and gives its repository a forge. */
  forge: Forge;
  /** Signs in with a link from `hostler open`, to a session if one is named. */
  open: (session?: string) => Promise<void>;
}

export const test = base.extend<Fixtures>({
  // biome-ignore lint/correctness/noEmptyPattern: Playwright reads a fixture's needs from it
  hostler: async ({}, use) => {
    const hostler = new Hostler();
    await use(hostler);
    await hostler.dispose();
  },
  forge: async ({ hostler }, use) => {
    const forge = await Forge.start(hostler);
    await use(forge);
    await forge.dispose();
  },
  open: async ({ page, hostler }, use) => {
    const faults: string[] = [];
    watchForFaults(page, faults);
    await preferLocalBundle(page);
    await use(async (session) => {
      await page.goto(await hostler.cli(["open", "--print", ...(session ? [session] : [])]));
      await expect(page.getByText("Connected", { exact: true })).toBeAttached();
    });
    expect(faults).toEqual([]);
  },
});

export const button = (scope: Pick<Page, "getByRole">, name: string | RegExp) =>
  scope.getByRole("button", { name, exact: true });
export const transcript = (page: Page) => page.getByRole("region", { name: "Transcript" });
export const promptField = (scope: Pick<Page, "getByRole">) =>
  scope.getByRole("textbox", { name: "Prompt" });

export async function sessionAction(page: Page, name: string): Promise<void> {
  await button(page, "Session actions").click();
  await page.getByRole("menuitem", { name, exact: true }).click();
}

export async function paletteAction(page: Page, name: string): Promise<void> {
  await page.keyboard.press("Control+k");
  const palette = page.getByRole("dialog");
  await palette.getByRole("combobox").fill(name.replace("…", ""));
  await palette.getByRole("option").getByText(name, { exact: true }).click();
}
