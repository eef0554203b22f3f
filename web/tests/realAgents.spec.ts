// Claude Code and Codex themselves, against the mock model, driven only through the page.

import { inspect } from "./support/audit";
import { test as base, button, expect, promptField, transcript } from "./support/fixtures";
import { field } from "./support/overnight";
import { RealAgents } from "./support/RealAgents";

const test = base.extend<{ realAgents: RealAgents }>({
  realAgents: [
    async ({ hostler }, use) => {
      const agents = await RealAgents.start(hostler);
      await use(agents);
      await agents.dispose();
    },
    // The first use on a machine installs the agents.
    { auto: true, timeout: 900_000 },
  ],
});

/** A real agent is slow to start on a busy machine. */
const expectOfAgent = expect.configure({ timeout: 90_000 });

const QUESTION = {
  question: "Which database?",
  header: "Database",
  options: [
    { label: "Postgres", description: "Needs a server" },
    { label: "SQLite", description: "One file" },
  ],
};

const AGENTS = [
  { agent: "claude", questionTool: "AskUserQuestion", questionFields: { multiSelect: false } },
  { agent: "codex", questionTool: "request_user_input", questionFields: { id: "db" } },
];

for (const { agent, questionTool, questionFields } of AGENTS) {
  test(`real ${agent} is started, approved, reviewed, answered and merged`, async ({
    page,
    hostler,
    open,
  }) => {
    test.slow();
    const approve = async (command: string) => {
      const approval = page.getByRole("region", { name: "Approval" });
      await expectOfAgent(approval).toContainText(command);
      await inspect(page, `${agent}-approval`);
      // Each agent has its own name for allowing once.
      await approval.locator("button.primary").click();
    };
    const turnEnds = async (turn: number) => {
      await expectOfAgent(transcript(page)).toContainText(`Turn ${turn} completed`);
      await hostler.until("greet", "completed");
    };
    const lastReply = page.locator(".row.is-text").last();

    await open();
    await field(page, "Directory").fill(hostler.repo);
    await page.getByRole("combobox", { name: "Agent" }).selectOption(agent);
    await page.getByRole("combobox", { name: "Approvals" }).selectOption("ask");
    await field(page, "Name").fill("greet");
    // Codex asks only about a command that must leave its own sandbox.
    await promptField(page).fill("ESCALATE echo hello wrold > greeting.txt && cat greeting.txt");
    await button(page, "Start").click();
    await approve("echo hello wrold");
    await turnEnds(1);
    await expect(lastReply).toContainText(/RESULT.*hello wrold/s);

    await page.getByRole("link", { name: "Changed 1 file" }).click();
    await expect(page.locator(".line")).toHaveText([/hello wrold/]);
    await button(page, "Comment on line 1").click();
    await field(page, "Comment").fill("ESCALATE echo hello world > greeting.txt");
    await button(page, "Save comment").click();
    await button(page, "Send 1 comment").click();
    await approve("echo hello world");
    await turnEnds(2);

    if (agent === "codex") {
      // It offers its model the question tool only while planning.
      await page.getByRole("combobox", { name: /^Collaboration mode/i }).selectOption("plan");
    }
    const questions = [{ ...QUESTION, ...questionFields }];
    await promptField(page).fill(`MCP ${questionTool} ${JSON.stringify({ questions })}`);
    await button(page, "Send").click();
    const question = page.getByRole("region", { name: "Question", exact: true });
    await expectOfAgent(question).toContainText("Which database?");
    await question.getByRole("radio", { name: /^SQLite/ }).check();
    await inspect(page, `${agent}-question`);
    await button(question, "Answer").click();
    await turnEnds(3);
    await expect(lastReply).toContainText(/RESULT.*SQLite/s);
    await expect(lastReply).not.toContainText("Postgres");

    await page.getByRole("link", { name: /^Review/ }).click();
    await expect(page.locator(".line")).toHaveText([/hello world/]);
    await button(page, "Merge").click();
    const dialog = page.getByRole("dialog");
    await button(dialog, "Merge").click();
    await expect(dialog.getByRole("status")).toContainText("Merged greet into main");
    expect(hostler.git(hostler.repo, "show", "main:greeting.txt")).toBe("hello world\n");
  });
}
