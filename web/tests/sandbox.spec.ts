import { join } from "node:path";
import { inspect } from "./support/audit";
import { button, expect, promptField, sessionAction, test, transcript } from "./support/fixtures";
import { ROOT } from "./support/Hostler";
import { field, goTo } from "./support/overnight";

const SETTINGS = `nodes.sandbox.read = ["${join(ROOT, "tests/fixtures/scripted")}"]`;

test("a confined session asks about a host in Needs you @phone", async ({
  page,
  hostler,
  open,
}) => {
  await hostler.goOffline(SETTINGS);
  await open();
  await field(page, "Directory").fill(hostler.repo);
  await page.getByRole("checkbox", { name: "Sandbox" }).check();
  await field(page, "Further hosts that the sandbox may reach").fill("a.example, b.example:22");
  await promptField(page).fill("say ready");
  await field(page, "Name").fill("kept");
  await button(page, "Start").click();
  await expect(page.locator(".page-header .node-tag")).toHaveText("sandbox");
  await hostler.until("kept", "completed");

  const fetch = ["curl", "-s", "unlisted.example"];
  await hostler.api("sessions/kept/services", { name: "fetch", command: fetch });
  await expect(transcript(page)).toContainText("may not connect to unlisted.example:80");
  await goTo(page, "Needs you");
  await expect(page.getByText("Connect to unlisted.example:80")).toBeVisible();
  await inspect(page, "sandbox-approval");
  await button(page, "Allow for this project").click();
  await expect(page.getByText("Connect to unlisted.example:80")).toBeHidden();

  await open("kept");
  await sessionAction(page, "Allowed hosts…");
  const dialog = page.getByRole("dialog");
  await expect(button(dialog, "Remove a.example")).toBeVisible();
  await expect(button(dialog, "Remove b.example:22")).toBeVisible();
  await field(page, "Host").fill("a b");
  await button(dialog, "Allow").click();
  await expect(dialog).toContainText("is not a host");
  await field(page, "Host").fill("GitHub.com");
  await button(dialog, "Allow").click();
  await expect(button(dialog, "Remove github.com")).toBeVisible();
  await inspect(page, "sandbox-hosts");
  await button(dialog, "Remove unlisted.example:80").first().click();
  await expect(dialog).not.toContainText("unlisted.example");
});

test("a schedule that approves all warns unless it is confined", async ({
  page,
  hostler,
  open,
}) => {
  await hostler.goOffline(SETTINGS);
  await open();
  await goTo(page, "Schedules");
  await button(page, "New schedule").click();
  const [dialog, warning] = [page.getByRole("dialog"), /no sandbox, the agent can do/];
  await field(dialog, "Directory").fill(hostler.repo);
  await page.getByRole("combobox", { name: "Approvals" }).selectOption("all");
  await expect(dialog).toContainText(warning);
  await dialog.getByRole("checkbox", { name: "Sandbox" }).check();
  await expect(dialog).not.toContainText(warning);
});
