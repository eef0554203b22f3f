import type { Page } from "@playwright/test";
import { button, expect, promptField, sessionAction, test, transcript } from "./support/fixtures";

const queue = (page: Page) => page.getByRole("list", { name: "Queued prompts" });

test("a steered prompt is a message inside the running turn @phone", async ({
  page,
  hostler,
  open,
}) => {
  hostler.configure({ flags: ["--steers"] });
  const end = hostler.gate("end");
  await hostler.run("work", ["say begun", end.wait, "write a.txt one"]);
  await open("work");
  await expect(page.locator(".row.is-text")).toHaveText("begun");
  await promptField(page).fill("say turned left");
  await page.getByRole("combobox", { name: "Model" }).selectOption("small");
  await button(page, "Steer").click();
  const steered = page.locator(".prompt[data-steered=true]");
  await expect(steered).toContainText("Steered into turn 1say turned left");
  await expect(page.locator(".markdown", { hasText: "turned left" })).toBeVisible();
  await expect(page.getByText("Working", { exact: true })).toBeVisible();
  await expect(queue(page)).toBeHidden();
  await expect(button(steered, "Rewind to here")).toHaveCount(0);

  end.open();
  await expect(page.locator(".turn-end")).toHaveText([/^Turn 1 completed/]);
  await sessionAction(page, "Rewind last turn…");
  await button(page.getByRole("dialog", { name: "Rewind turn 1" }), "Cancel").click();
  await promptField(page).fill("settings");
  await button(page, "Send").click();
  await expect(transcript(page)).toContainText("model=small");
});

test("an agent that cannot be steered says so, and the prompt is queued", async ({
  page,
  hostler,
  open,
}) => {
  const end = hostler.gate("end");
  await hostler.run("work", ["say begun", end.wait]);
  await open("work");
  await expect(page.locator(".row.is-text")).toHaveText("begun");
  await promptField(page).fill("say turned left");
  await page.keyboard.press("Alt+Enter");
  await expect(transcript(page)).toContainText(
    "cannot be steered, so the prompt is queued as turn 2",
  );
  await expect(queue(page)).toContainText("say turned left");
  end.open();
  await expect(transcript(page)).toContainText("Turn 2 completed");
});

test("the queue is in the order in which it will run", async ({ page, hostler, open }) => {
  await hostler.run("work", ["ask", "sleep 100"]);
  await hostler.until("work", "waiting");
  await hostler.api("sessions/work/turns", { prompt: "say sent first" });
  await open("work");
  await button(page, "Deny with a reason…").click();
  await page.getByRole("textbox", { name: "Reason" }).fill("not now");
  await button(page, "Deny and send").click();
  await expect(queue(page).getByRole("listitem")).toHaveText([/I did not allow/, /sent first/]);
});

test("the agent's own turn is shown as such, and can be cancelled", async ({
  page,
  hostler,
  open,
}) => {
  const wake = hostler.gate("wake");
  const own = ["working yes", "say on my own", "write b.txt two", "sleep 100"].join(" ;; ");
  await hostler.cli(["run", "--name", "goal", `later ${wake.path} ${own}`]);
  await open("goal");
  wake.open();
  await expect(transcript(page)).toContainText(/The agent goes on by itself.*on my own/s);
  await expect(page.getByText("Working by itself")).toBeVisible();
  await expect(transcript(page)).toContainText("wrote b.txt");
  await button(page, "Interrupt").click();
  await expect(transcript(page)).toContainText("Turn 2 cancelled · begun by the agent");
  await expect(page.locator(".prompt-text")).toHaveCount(1);

  await hostler.until("goal", "cancelled");
  await sessionAction(page, "Rewind last turn…");
  const dialog = page.getByRole("dialog");
  await expect(dialog).toContainText("The agent's own work");
  await expect(dialog).not.toContainText("composer");
  await button(dialog, "Rewind").click();
  await expect(transcript(page)).toContainText("Rewound to before turn 2");
  await expect(promptField(page)).toHaveValue("");
});
