import { join } from "node:path";
import type { Page } from "@playwright/test";

/** With `LOCAL_BUNDLE=1` the page gets its files from `npm run build`, which saves a Rust build. */
export async function preferLocalBundle(page: Page): Promise<void> {
  if (!process.env.LOCAL_BUNDLE) return;
  const bundle = join(import.meta.dirname, "../../bundle");
  const isFile = ({ pathname }: URL) => !pathname.startsWith("/v1/");
  // A page that came from no address counts as public, and may open no WebSocket to loopback.
  await page.context().grantPermissions(["local-network-access"]);
  let policy = "";
  await page.route(isFile, async (route) => {
    const { origin, pathname } = new URL(route.request().url());
    policy ||= (await fetch(origin)).headers.get("Content-Security-Policy") ?? "";
    const path = join(bundle, pathname.includes(".") ? pathname : "index.html");
    await route.fulfill({ path, headers: { "Content-Security-Policy": policy } });
  });
}
