// Prints the figures of docs/dashboard.md.

import type { Page } from "@playwright/test";
import { expect, test } from "../tests/support/fixtures";
import { say, update } from "../tests/support/Hostler";

test.describe.configure({ mode: "serial" });

const PARAGRAPH = "The limiter now **refills** each bucket on demand, in `rateLimit.ts`.\n\n";
const call = (index: number) =>
  update("tool_call", {
    toolCallId: `call-${index}`,
    title: `Read file-${index}.ts`,
    kind: "read",
    status: "completed",
  });

/** Text and tool calls alternate, so that the store merges none of them. */
const pairs = (count: number, ...between: string[]) =>
  Array.from({ length: count }, (_, index) => [say(PARAGRAPH), call(index), ...between].join("\n"));

test("the tail of 200,000 events", async ({ page, hostler, open }) => {
  hostler.write(hostler.prelude, pairs(100_000).join("\n"));
  await hostler.run("long", ["say The very end."]);
  await hostler.until("long", "completed", 900_000);
  await open("long");
  await page.addInitScript(`window.painted = new Promise((resolve) => {
    const look = () => document.querySelector(".turn-end")
      ? setTimeout(() => resolve(performance.now()))
      : requestAnimationFrame(look);
    look();
  })`);
  const times: number[] = [];
  for (let load = 0; load < 11; load++) {
    await page.reload({ waitUntil: "commit" });
    times.push(Math.round(await page.evaluate<number>("painted")));
    await expect(page.getByText("The very end.", { exact: true })).toBeInViewport();
    await page.getByRole("combobox", { name: "Model" }).waitFor();
  }
  console.log(`navigation to painted tail, ms: ${times.sort((a, b) => a - b).join(" ")}`);
});

async function memory(page: Page): Promise<string> {
  const devtools = await page.context().newCDPSession(page);
  await devtools.send("HeapProfiler.collectGarbage");
  const { usedSize } = await devtools.send("Runtime.getHeapUsage");
  const { nodes } = await devtools.send("Memory.getDOMCounters");
  await devtools.detach();
  return `heap ${(usedSize / 2 ** 20).toFixed(1)} MiB, ${nodes} nodes`;
}

test("memory under a steady stream", async ({ page, hostler, open }) => {
  const begin = hostler.gate("begin");
  hostler.write(hostler.prelude, [begin.wait, ...pairs(20_000, "sleep 0.02")].join("\n"));
  await hostler.run("steady", ["say done"]);
  await open("steady");
  begin.open();
  for (let seconds = 30; seconds <= 240; seconds += 30) {
    await page.waitForTimeout(30_000);
    const latest = await page.locator(".row.is-tool").last().innerText();
    console.log(`${seconds} s: ${await memory(page)}, at "${latest}"`);
  }
});

test("typing a comment beside 5,000 lines", async ({ page, hostler, open }) => {
  await hostler.cli(["run", "--name", "big", "say done"]);
  const { id, workspace } = await hostler.api("sessions/big");
  const lines = Array.from({ length: 5000 }, (_, index) => `export const n${index} = ${index};\n`);
  hostler.write(`${workspace.path}/big.ts`, lines.join(""));
  await open();
  await page.goto(`${hostler.daemon.url}/sessions/${id}/review`);
  await page.locator(".file-heading").click();
  const more = page.locator(".diff-more");
  await more.waitFor();
  while (await more.isVisible()) await more.click();
  await page.locator('[aria-label="Comment on line 2500"]').click();
  await page.locator(".comment textarea").waitFor();
  await page.evaluate(`window.times = []; addEventListener("keydown", ({ timeStamp }) =>
    requestAnimationFrame(() => setTimeout(() => times.push(performance.now() - timeStamp))))`);
  await page.keyboard.type("Please give each of these a better name.", { delay: 200 });
  const times = (await page.evaluate<number[]>("times")).map(Math.round).sort((a, b) => a - b);
  console.log(`key to painted frame, ms: ${times.join(" ")}`);
});
