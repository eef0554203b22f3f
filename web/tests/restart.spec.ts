import { button, expect, promptField, test, transcript } from "./support/fixtures";

test("a daemon killed mid-stream loses and repeats nothing @phone", async ({
  page,
  hostler,
  open,
}) => {
  const [begin, end] = [hostler.gate("begin"), hostler.gate("end")];
  await hostler.run("steady", [begin.wait, "tick 400 10", "tool 30 3", end.wait, "say the end"]);
  await open("steady");
  await promptField(page).fill("say typed before the crash");
  begin.open();
  await expect(transcript(page)).toContainText(/\b20 \d{6}/);
  process.kill(hostler.daemon.pid, "SIGKILL");

  const banner = page.getByText("Reconnecting to Hostler");
  await expect(banner).toBeVisible();
  await button(page, "Queue").click();
  await expect(page.getByRole("alert")).toContainText("Hostler cannot be reached");
  await hostler.cli(["ls"]);
  await expect(banner).toBeHidden();
  end.open();
  await expect(transcript(page)).toContainText("Turn 1 completed");

  const text = (await page.locator(".row.is-text").allInnerTexts()).join("\n");
  expect(
    text
      .match(/\d+(?= \d{6})/g)
      ?.filter((n) => n.length < 4)
      .map(Number),
  ).toEqual([...Array(400).keys()]);
  await expect(page.getByText("Print a lot")).toHaveCount(1);
  await page.reload();
  await expect(promptField(page)).toHaveValue("say typed before the crash");
});

test("a prompt whose answer was lost is not sent twice", async ({ page, hostler, open }) => {
  await hostler.cli(["run", "--name", "once", "say hello"]);
  await open("once");
  await page.route("**/turns", (route) => route.fetch().then(() => route.abort()), { times: 1 });
  await promptField(page).fill("say only once");
  await button(page, "Send").click();
  await expect(page.getByRole("alert")).toContainText("cannot be reached");
  await expect(transcript(page)).toContainText("Turn 2 completed");
  await button(page, "Send").click();
  await expect(promptField(page)).toHaveValue("");
  expect((await hostler.api("sessions/once")).turns).toHaveLength(2);
});
