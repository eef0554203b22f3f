import { button, expect, test } from "./support/fixtures";
import { PushService, readAuthorization } from "./support/PushService";

test("a question arrives with no tab open", async ({ page, context, hostler, open }) => {
  const service = new PushService();
  await service.serve(context);
  await context.grantPermissions(["notifications"]);
  await open();
  const origin = new URL(page.url()).origin;
  await button(page, "Settings").click();
  await page.getByRole("menuitem", { name: "Turn notifications on" }).click();
  await expect(page.getByText("even with no tab open")).toBeVisible();
  const subscribedWith = await page.evaluate(() => localStorage.getItem("subscribed"));
  await page.goto("about:blank");

  const id = await hostler.run("cart", ["question"]);
  await expect.poll(() => service.received.length).toBe(1);
  const [{ headers, body }] = service.received as [PushService["received"][0]];
  const { key, claims } = readAuthorization(headers.authorization);
  expect(key.join()).toBe(subscribedWith);
  expect(claims.aud).toBe(service.origin);
  const data = service.decrypt(body);

  const devtools = await context.newCDPSession(page);
  const registered = new Promise<string>((found) =>
    devtools.on("ServiceWorker.workerRegistrationUpdated", ({ registrations: [first] }) => {
      if (first) found(first.registrationId);
    }),
  );
  await devtools.send("ServiceWorker.enable");
  const registrationId = await registered;
  await devtools.send("ServiceWorker.deliverPushMessage", { origin, registrationId, data });
  await page.goto(`${origin}/icon.svg`);
  const shown = () =>
    page.evaluate(async () => {
      const all = await (await navigator.serviceWorker.ready).getNotifications();
      return all.map(({ title, body, data }) => [title, body, data]);
    });
  await expect.poll(shown).toEqual([["cart has a question", "Which database?", `/sessions/${id}`]]);
  service.dispose();
});

test("the page can be installed", async ({ page, context, open }) => {
  await open();
  const devtools = await context.newCDPSession(page);
  const { errors, data } = await devtools.send("Page.getAppManifest");
  expect(errors).toEqual([]);
  expect(JSON.parse(data ?? "").display).toBe("standalone");
  const { installabilityErrors } = await devtools.send("Page.getInstallabilityErrors");
  // A test's context is always a private one.
  expect(installabilityErrors.filter(({ errorId }) => errorId !== "in-incognito")).toEqual([]);
});
