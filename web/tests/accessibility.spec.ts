import { audit } from "./support/audit";
import { stageDemo } from "./support/demo";
import { test } from "./support/fixtures";
import { tour } from "./support/screens";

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
