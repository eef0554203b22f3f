import { button, expect, test } from "./support/fixtures";

test("a change during a query's first request is not missed", async ({ page, hostler, open }) => {
  await hostler.cli(["run", "--name", "kept", "say hello"]);
  await hostler.cli(["run", "--name", "shelved", "say hello"]);
  await open();

  // Holds back the archive's first response, which is empty, until a session has been archived.
  let release = () => {};
  const released = new Promise<void>((resolve) => {
    release = resolve;
  });
  let isHeld = false;
  await page.route(/shelf=archived/, async (route) => {
    const response = await route.fetch();
    isHeld = true;
    await released;
    await route.fulfill({ response });
  });
  await page.getByRole("link", { name: "Archive" }).click();
  await expect.poll(() => isHeld).toBe(true);
  const inSidebar = page.getByRole("link", { name: /shelved/ });
  await expect(inSidebar).toBeVisible();
  await hostler.cli(["archive", "shelved"]);
  await expect(inSidebar).toBeHidden();
  release();
  await expect(button(page, "Restore shelved")).toBeVisible();
});

test("queries run while the browser says that it is offline", async ({ page, hostler, open }) => {
  await hostler.cli(["run", "--name", "local", "write a.txt one"]);
  await open("local");
  await page.evaluate(() => dispatchEvent(new Event("offline")));
  await page.getByRole("link", { name: /^Review/ }).click();
  await expect(page.getByRole("region", { name: "a.txt" })).toContainText("one");
});
