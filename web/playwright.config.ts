import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { defineConfig } from "@playwright/test";
import { DESKTOP, PHONE } from "./tests/support/devices";

const installed = (process.env.PATH ?? "")
  .split(delimiter)
  .flatMap((dir) =>
    ["chromium", "chromium-browser", "google-chrome"].map((name) => join(dir, name)),
  )
  .find(existsSync);

export default defineConfig({
  testDir: "tests",
  timeout: 120_000,
  expect: { timeout: 20_000 },
  fullyParallel: true,
  workers: 2,
  forbidOnly: true,
  reporter: "list",
  use: {
    actionTimeout: 20_000,
    reducedMotion: "reduce",
    screenshot: "only-on-failure",
    launchOptions: { executablePath: process.env.CHROMIUM ?? installed, args: ["--disable-gpu"] },
  },
  projects: [
    { name: "logic", testMatch: "*.test.ts" },
    { name: "desktop", testMatch: "*.spec.ts", use: DESKTOP },
    { name: "phone", testMatch: "*.spec.ts", grep: /@phone/, use: PHONE },
    { name: "screenshots", testDir: "scripts", testMatch: "screenshots.ts", timeout: 600_000 },
    {
      name: "measure",
      testDir: "scripts",
      testMatch: "measure.ts",
      timeout: 1_800_000,
      use: DESKTOP,
    },
  ],
});
