import type { Page } from "@playwright/test";

/** Holds the requests for `url` back until the returned function is called. */
export async function hold(page: Page, url: RegExp): Promise<() => void> {
  let release = () => {};
  const released = new Promise<void>((resolve) => {
    release = resolve;
  });
  await page.route(url, (route) => released.then(() => route.fallback()));
  return release;
}
