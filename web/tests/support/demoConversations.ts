import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "@playwright/test";
import { fromSubagent, type Hostler, question, say, update } from "./Hostler";
import { play } from "./play";

function stageQuestion(hostler: Hostler, cwd: string): Promise<void> {
  const stores = [
    { const: "pg", title: "Postgres", description: "Already runs in production" },
    { const: "redis", title: "Redis", description: "Faster, but one more service to look after" },
  ];
  const store = { type: "string", title: "Store", oneOf: stores };
  return play(hostler, {
    name: "newsletter",
    cwd,
    prompt: "Add a newsletter sign-up form with double opt-in.",
    script: [
      say("The form is ready. The confirmation links need somewhere to live."),
      question(
        "Where should unconfirmed sign-ups be kept?",
        {
          store,
          store_note: { type: "string", title: "Anything to add" },
          days: { type: "integer", title: "Days until a link expires", default: 7 },
          remind: { type: "boolean", title: "Send one reminder", default: true },
        },
        ["store"],
      ),
    ],
    until: "waiting",
  });
}

/** A turn with a sub-agent, a steered prompt and a policy that does not hold. */
async function stageDelegation(hostler: Hostler, cwd: string): Promise<void> {
  const text = (text: string) => ({ content: { type: "text", text } });
  const call = (toolCallId: string, kind: string, title: string) =>
    fromSubagent("scout", "tool_call", { toolCallId, kind, title, status: "completed" });
  await play(hostler, {
    name: "page-speed",
    cwd,
    prompt: "Find out why the home page takes four seconds to load.",
    request: {
      mode: "read-only",
      instructions: "Measure before you change anything.",
      add_dirs: [hostler.repo],
    },
    script: [
      update("session_info_update", { title: "Profile the home page" }),
      update("compaction_update", { compactionId: "c", status: "completed" }),
      update("notice", { severity: "warning", title: "80% of the weekly limit is used" }),
      update("subagent_update", {
        sessionId: "scout",
        title: "Audit the images",
        state: { state: "running" },
      }),
      fromSubagent("scout", "session_message", {
        recipientSessionId: "scout",
        content: [{ type: "text", text: "List every image over 200 KB, and where it is used." }],
      }),
      call("scout-1", "search", "Find images in public/"),
      call("scout-2", "read", "Read src/pages/index.astro"),
      fromSubagent("scout", "agent_message_chunk", text("`hero.png` alone is **3.1 MB**.")),
      "sleep 3600",
    ],
    until: "running",
  });
  await expect.poll(() => hostler.cli(["logs", "page-speed"])).toContain("Read src/pages");
  await hostler.api("sessions/page-speed/turns", {
    prompt: "say I'll check the fonts too.",
    steer: true,
  });
}

/** A question that is answered, a picture, and then the agent's own turn with a page to open. */
async function stageOwnTurn(hostler: Hostler, cwd: string): Promise<void> {
  const wake = hostler.gate("wake");
  const data = readFileSync(join(import.meta.dirname, "../../../docs/dashboard.png"), "base64");
  const page = {
    mode: "url",
    elicitationId: "preview",
    message: "Sign in to the preview host, so that I can publish the page.",
    url: "https://preview.example.net/authorize?client=agent&scope=publish&state=4f9c1e77b2",
  };
  const own = [say("The build has finished."), `question ${JSON.stringify(page)}`].join(" ;; ");
  await play(hostler, {
    name: "hero-image",
    cwd,
    prompt: "Put a picture of the product on the home page.",
    script: [
      `later ${wake.path} ${own}`,
      update("agent_message_chunk", { content: { type: "image", mimeType: "image/png", data } }),
      question("Will this one do?", { use: { type: "boolean", title: "Use this picture" } }),
    ],
    until: "waiting",
  });
  await hostler.api("sessions/hero-image/questions/1", { content: { use: true } });
  await hostler.until("hero-image", "completed");
  wake.open();
  await hostler.until("hero-image", "waiting");
}

/** Sessions whose agents ask, delegate, go on by themselves and need a login. */
export async function stageConversations(hostler: Hostler, site: string): Promise<void> {
  await stageQuestion(hostler, site);
  await stageDelegation(hostler, site);
  await stageOwnTurn(hostler, site);
  await play(hostler, {
    name: "changelog",
    cwd: site,
    prompt: "Write the changelog for this week's release.",
    script: ["fail -32000 Authentication required"],
    until: "failed",
  });
}
