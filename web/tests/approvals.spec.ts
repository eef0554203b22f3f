import type { Page } from "@playwright/test";
import { button, expect, test, transcript } from "./support/fixtures";

const policy = (page: Page) => page.getByRole("combobox", { name: "Approvals" });

test("every option of an approval is offered by its whole name @phone", async ({
  page,
  hostler,
  open,
}) => {
  const always = "Yes, and do not ask again for commands that begin with npm run, in this";
  const options = [
    { optionId: "once", name: "Yes", kind: "allow_once" },
    { optionId: "session", name: `${always} session`, kind: "allow_always" },
    { optionId: "project", name: `${always} project`, kind: "allow_always" },
    { optionId: "no", name: "No", kind: "reject_once" },
  ];
  await hostler.run("asker", [`ask ${JSON.stringify({ options })}`]);
  await open("asker");
  for (const { name } of options) await expect(button(page, name)).toBeInViewport({ ratio: 1 });
  const label = page.getByText(`${always} project`, { exact: true });
  expect(await label.evaluate((box) => box.scrollWidth <= box.clientWidth)).toBe(true);
  await label.click();
  await expect(transcript(page)).toContainText("permission: project");
});

test("a denial tells the agent its reason", async ({ page, hostler, open }) => {
  await hostler.run("asker", ["ask"]);
  await open();
  await button(page, "Deny with a reason…").click();
  await expect(button(page, "Deny and send")).toBeDisabled();
  // The reason has the letters that allow and deny.
  await page.keyboard.type("say add a dry run");
  await page.keyboard.press("Enter");
  await page.getByRole("article", { name: "asker" }).getByRole("link", { name: "asker" }).click();
  await expect(transcript(page)).toContainText("permission: reject");
  await expect(page.locator(".row.is-prompt").last()).toContainText("I did not allow this");
  await expect(page.locator(".row.is-text").last()).toContainText("add a dry run");
});

test("a policy applies at once, and says when it does not hold @phone", async ({
  page,
  hostler,
  open,
}) => {
  await hostler.run("asker", ["ask", "ask", "sleep 100"]);
  await open("asker");
  await expect(page.getByRole("region", { name: "Approval" })).toBeVisible();
  await policy(page).selectOption("deny");
  await expect(transcript(page)).toContainText(/permission: reject.*permission: reject/s);
  await expect(policy(page)).toHaveValue("deny");
  const warning = page.locator(".composer").getByRole("status");
  await expect(warning).toContainText("nothing makes it ask before it acts");
  await expect(transcript(page)).toContainText("The policy deny does not decide all");

  await policy(page).selectOption("all");
  await expect(warning).toBeHidden();
  expect(await hostler.api("sessions/asker")).toMatchObject({ approve: "all", turns: [{}] });
});

test("a stray key on the policy allows nothing", async ({ page, hostler, open }) => {
  await hostler.run("asker", ["ask"]);
  await open("asker");
  await expect(page.getByRole("region", { name: "Approval" })).toBeVisible();
  await policy(page).focus();
  // The first press opens the list, and the others go past "Allow all" to "Deny all".
  for (let presses = 0; presses < 4; presses += 1) await page.keyboard.press("ArrowDown");
  await page.keyboard.press("Enter");
  await expect(transcript(page)).toContainText("permission: reject");
});
