import { button, expect, test, transcript } from "./support/fixtures";
import { fromSubagent, say, update } from "./support/Hostler";

const PIXEL =
  "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";

const text = (text: string) => ({ content: { type: "text", text } });
const image = (mimeType: string, data: string) =>
  update("agent_message_chunk", { content: { type: "image", mimeType, data } });
const piece = (toolCallId: string, data: string) =>
  update("tool_call_update", { toolCallId, _meta: { terminal_output_delta: { data } } });
const command = (toolCallId: string, title: string) =>
  update("tool_call", { toolCallId, title, kind: "execute", status: "in_progress" });

test("messages, pictures, compaction, notices and the agent's title are shown @phone", async ({
  page,
  hostler,
  open,
}) => {
  const compacted = hostler.gate("compacted");
  await hostler.run("rich", [
    update("session_info_update", { title: "Tidy <i>the</i> shop" }),
    update("agent_message_chunk", { messageId: "a", ...text("First ") }),
    update("agent_message_chunk", { messageId: "a", ...text("message.") }),
    update("agent_message_chunk", { messageId: "b", ...text("Second message.") }),
    image("image/png", PIXEL),
    image("image/svg+xml", btoa('<svg xmlns="http://www.w3.org/2000/svg" onload="alert(1)"/>')),
    image("image/jpeg", "not a picture"),
    ...["info", "warning", "error"].map((severity) =>
      update("notice", { severity, title: `One ${severity}` }),
    ),
    update("compaction_update", { compactionId: "c", status: "in_progress" }),
    compacted.wait,
    update("compaction_update", {
      compactionId: "c",
      status: "completed",
      summary: [{ type: "text", text: "All was tidied." }],
    }),
  ]);
  await open("rich");
  await expect(page.locator(".page-header").getByText("Tidy <i>the</i> shop")).toBeVisible();
  await expect(page.locator(".row.is-text")).toHaveText(["First message.", "Second message."]);
  await expect(page.getByRole("link", { name: "Save it" })).toHaveCount(2);
  await expect(transcript(page).locator("img")).toHaveJSProperty("naturalWidth", 1);
  await expect(page.locator(".row.is-notice")).toHaveText([
    "Agent: One info",
    "Agent: One warning",
    "Agent: One error",
  ]);
  await expect(page.locator(".aside[data-tone=bad]")).toHaveText("Agent: One error");

  const compaction = page.locator(".row.is-compaction");
  await expect(compaction).toHaveText("Compacting the conversation");
  compacted.open();
  await button(compaction, "Compacted the conversation").click();
  await expect(compaction).toContainText("All was tidied.");

  await hostler.cli(["send", "rich", "end end_turn"]);
  await expect(page.locator(".aside[data-tone=warning]")).toHaveCount(2);
});

test("a sub-agent holds its task, its calls and its text", async ({ page, hostler, open }) => {
  const end = hostler.gate("end");
  const state = (state: string) => ({ sessionId: "scout", title: "Scout", state: { state } });
  await hostler.run("team", [
    update("subagent_update", state("running")),
    fromSubagent("scout", "session_message", {
      recipientSessionId: "scout",
      content: [{ type: "text", text: "Find the bug" }],
    }),
    say("While it **looks, "),
    fromSubagent("scout", "tool_call", { toolCallId: "r", title: "Read cart.ts", kind: "read" }),
    fromSubagent("scout", "subagent_update", { sessionId: "deep", title: "Deeper" }),
    fromSubagent("deep", "agent_message_chunk", text("From below")),
    say("I wait**."),
    fromSubagent("scout", "agent_message_chunk", text("It is in ")),
    end.wait,
    fromSubagent("scout", "agent_message_chunk", text("**the cart**.")),
    update("subagent_update", state("idle")),
  ]);
  await open("team");
  const scout = page.getByRole("group", { name: "Scout" });
  await expect(scout).toContainText(/Find the bug.*Read cart\.ts.*Deeper.*It is in/);
  await button(scout, /^Deeper/).click();
  await expect(scout.getByRole("group", { name: "Deeper" })).toHaveText("From below");
  await expect(page.locator(".row.is-tool")).toHaveCount(1);
  await expect(page.locator(".row.is-text")).toHaveText("While it looks, I wait.");

  end.open();
  await expect(transcript(page)).toContainText("Turn 1 completed");
  await button(page, /^Scout/).click();
  await expect(scout).toContainText("It is in the cart.");
});

test("a call's output comes in pieces, each once, across a reload", async ({
  page,
  hostler,
  open,
}) => {
  const [first, second] = [hostler.gate("first"), hostler.gate("second")];
  const lines = [...Array(1000).keys()].map((line) => `line ${line}`);
  const pieces = lines.flatMap((line) => [piece("build", `${line}\n`), "sleep 0.002"]);
  const script = [command("build", "make"), first.wait, ...pieces.slice(0, 1000), second.wait];
  hostler.write(hostler.prelude, [...script, ...pieces.slice(1000)].join("\n"));
  await hostler.run("loud", ["sleep 100"]);
  const streaming = page.waitForRequest(/\/events\?.*pieces=true/);
  await open("loud");
  await streaming;
  const shown = () => page.getByRole("group", { name: "Output" }).innerText();
  first.open();
  await expect.poll(shown).toBe(lines.slice(0, 500).join("\n"));
  second.open();
  await page.reload();
  await expect.poll(shown).toBe(lines.join("\n"));
});

test("a megabyte in a thousand pieces is drawn as one bounded box", async ({
  page,
  hostler,
  open,
}) => {
  const begin = hostler.gate("begin");
  await hostler.run("loud", [begin.wait, "print 1000 1000 2"]);
  await open("loud");
  begin.open();
  await expect(transcript(page)).toContainText("Turn 1 completed");
  await button(page, "Print lines").click();
  const output = page.getByRole("group", { name: "Output" });
  await expect(output).toContainText(/^Earlier output is left out.*\b999 x+$/s);
  expect((await output.innerText()).length).toBeLessThan(70_000);
});

test("a call that has left the window gets all its output when it prints again", async ({
  page,
  hostler,
  open,
}) => {
  const [again, more] = [hostler.gate("again"), hostler.gate("more")];
  await hostler.run("quiet", [
    ...[command("server", "npm start"), piece("server", "one\n"), "calls 200", "say waiting"],
    ...[again.wait, piece("server", "two\n"), more.wait, piece("server", "three\n"), "sleep 100"],
  ]);
  await expect.poll(() => hostler.cli(["logs", "quiet", "--text"])).toBe("waiting");
  await open("quiet");
  await expect(page.locator(".row.is-text")).toHaveText("waiting");
  await expect(page.getByText("npm start", { exact: true })).toHaveCount(0);
  const output = page.getByRole("group", { name: "Output" });
  again.open();
  await expect(output).toHaveText("one two");
  more.open();
  await expect(output).toHaveText("one two three");
});
