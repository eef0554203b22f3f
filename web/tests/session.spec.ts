import { button, expect, promptField, sessionAction, test, transcript } from "./support/fixtures";
import { think, update } from "./support/Hostler";

test("the composer queues, withdraws, attaches, sets and interrupts", async ({
  page,
  hostler,
  open,
}) => {
  await hostler.run("chat", [
    update("available_commands_update", {
      availableCommands: [{ name: "review", description: "Look" }],
    }),
    update("usage_update", { used: 50, size: 200, cost: { amount: 1.5, currency: "USD" } }),
    think("First line\n\nA hidden thought"),
    "sleep 100",
  ]);
  await open("chat");
  await expect(page.locator(".usage")).toHaveText("25%$1.50");
  const thought = page.getByText("A hidden thought", { exact: true });
  await expect(thought).toBeHidden();
  await button(page, /^Thinking/).click();
  await expect(thought).toBeVisible();

  await promptField(page).fill("/re");
  await page.keyboard.press("Enter");
  await expect(promptField(page)).toHaveValue("/review ");

  const queue = page.getByRole("list", { name: "Queued prompts" });
  await promptField(page).fill("say never");
  await page.keyboard.press("Enter");
  await expect(queue).toContainText("say never");
  await button(queue, "Withdraw and edit").click();
  await expect(promptField(page)).toHaveValue("say never");
  await expect(transcript(page)).toContainText("Turn 2 withdrawn");

  const file = { name: "notes.txt", mimeType: "text/plain", buffer: Buffer.from("some notes") };
  await page.locator("input[type=file]").setInputFiles(file);
  await promptField(page).fill("settings");
  await expect(button(page, "Remove notes.txt")).toBeVisible();
  await page.reload();
  await expect(button(page, "Remove notes.txt")).toBeVisible();
  await page.getByRole("combobox", { name: "Model" }).selectOption("small");
  await page.getByRole("combobox", { name: "Mode", exact: true }).selectOption("plan");
  await button(page, "Interrupt and send").click();
  await expect(transcript(page)).toContainText("Turn 1 cancelled");
  await expect(transcript(page)).toContainText("mode=plan model=small");
  expect(await hostler.api("sessions/chat/turns/3/prompt")).toMatchObject([
    { text: "settings" },
    { resource: { text: "some notes" } },
  ]);
});

test("rewind, hand off and fork", async ({ page, hostler, open }) => {
  await hostler.cli(["run", "--name", "past", "write a.txt one"]);
  await hostler.cli(["send", "past", "write a.txt two"]);
  await open("past");
  const dialog = page.getByRole("dialog");
  await expect(transcript(page)).toContainText("Turn 2 completed");

  await sessionAction(page, "Rewind last turn…");
  await button(dialog, "Rewind").click();
  await expect(promptField(page)).toHaveValue("write a.txt two");
  expect(await hostler.cli(["diff", "past"])).toContain("+one");

  await sessionAction(page, "Hand off…");
  await dialog.getByRole("radio", { name: /^other/ }).check();
  await button(dialog, "Hand off").click();
  await expect(promptField(page)).toHaveAttribute("placeholder", "Message other…");

  await sessionAction(page, "Fork…");
  await dialog.getByRole("textbox").fill("say branched off");
  await button(dialog, "Fork").click();
  await expect(transcript(page)).toContainText("Forked from past");
  await expect(transcript(page)).toContainText(/Turn \d completed/);
});

test("the runs show processes, services and the proof of a stop", async ({
  page,
  hostler,
  open,
}) => {
  await hostler.cli(["run", "--name", "busy", "spawn setsid stray"]);
  await open("busy");
  await page.getByRole("link", { name: "Runs" }).click();
  const processes = page.getByRole("region", { name: "Processes" });
  await expect(processes.getByRole("row", { name: /python.*\d MB/ })).toHaveCount(2);

  await button(page, "New service").click();
  await page
    .getByRole("textbox", { name: "Command" })
    .fill("echo on $PORT; exec python3 -m http.server -b 127.0.0.1 $PORT >/dev/null 2>&1");
  await page.keyboard.press("Enter");
  await button(page, "Log of web").click();
  const [service] = await hostler.api<{ port: number }[]>("sessions/busy/services");
  await expect(page.getByRole("group", { name: "Output of web" })).toHaveText(
    `on ${service?.port}`,
  );
  await expect(page.getByRole("link", { name: /^port/ })).toHaveAttribute(
    "href",
    `http://127.0.0.1:${service?.port}/`,
  );

  await button(page, "Stop the agent").click();
  await expect(page.getByText("The kernel confirmed that no process is left.")).toBeVisible();
  await expect(processes).toContainText("The agent is not running.");
});

test("a long transcript opens at its end, and reads back without a gap", async ({
  page,
  hostler,
  open,
}) => {
  await hostler.run("long", ["stream 4000 80"]);
  await hostler.until("long", "completed");
  await open("long");
  await expect(page.getByText("Turn 1 completed")).toBeInViewport();
  const prompt = transcript(page).getByText("stream 4000 80");
  await expect(prompt).toBeHidden();

  await expect(async () => {
    await transcript(page).evaluate((box) => box.scrollTo(0, 0));
    expect(await prompt.isVisible()).toBe(true);
  }).toPass({ intervals: [100] });
  const numbersShown = async () =>
    (await transcript(page).innerText()).match(/\d+(?= xx)/g)?.map(Number) ?? [];
  expect(await numbersShown()).toEqual([...Array(4000).keys()]);

  // A reader who has scrolled away is not moved, and a flood does not pile up behind them.
  await transcript(page).evaluate((box) => box.scrollTo(0, 0));
  await hostler.cli(["send", "--detach", "long", "stream 30000 80\nsay the very end"]);
  await hostler.until("long", "completed");
  await expect(prompt).toBeInViewport();
  await expect(button(page, "Show later")).toBeAttached();
  const lastRead = (await numbersShown()).at(-1) ?? 0;
  await transcript(page).evaluate((box) => box.scrollTo(0, box.scrollHeight));
  await expect.poll(async () => (await numbersShown()).at(-1)).toBeGreaterThan(lastRead + 2000);
  const later = await numbersShown();
  expect(later).toContain(lastRead);
  expect(later.filter((n, index) => index > 0 && n > 0 && later[index - 1] !== n - 1)).toEqual([]);
  await button(page, "Latest").click();
  await expect(page.getByText("Turn 2 completed")).toBeInViewport();
  expect((await transcript(page).innerText()).length).toBeLessThan(200_000);
});

test("the transcript keeps to its limits when text comes in one burst", async ({
  page,
  hostler,
  open,
}) => {
  const charactersShown = () => transcript(page).evaluate((box) => box.textContent.length);
  await hostler.run("burst", ["stream 1 300000"]);
  await hostler.until("burst", "completed");
  await open("burst");
  await expect(page.getByText("Turn 1 completed")).toBeInViewport();
  expect.soft(await charactersShown(), "on opening").toBeLessThan(160_000);

  await hostler.cli(["send", "--detach", "burst", "stream 1 300000"]);
  await expect(page.getByText("Turn 2 completed")).toBeInViewport();
  expect.soft(await charactersShown(), "while following").toBeLessThan(160_000);

  await transcript(page).evaluate((box) => box.scrollBy(0, -2000));
  await expect(button(page, "Latest")).toBeVisible();
  await hostler.cli(["send", "--detach", "burst", "stream 1 900000"]);
  await expect(button(page, "Show later")).toBeAttached();
  expect.soft(await charactersShown(), "while scrolled away").toBeLessThan(800_000);
});
