import { expect } from "@playwright/test";
import { stageConversations } from "./demoConversations";
import * as files from "./demoFiles";
import { type Hostler, say, think, update } from "./Hostler";
import { play } from "./play";

let calls = 0;
const tool = (kind: string, title: string, more: object = {}) =>
  update("tool_call", { toolCallId: `call-${++calls}`, kind, title, status: "completed", ...more });
const output = (text: string) => [{ type: "content", content: { type: "text", text } }];
const diff = (path: string, oldText: string | null, newText: string) => [
  { type: "diff", path, oldText, newText },
];
const plan = (done: number, steps: string[]) =>
  update("plan", {
    entries: steps.map((content, index) => {
      const status = index < done ? "completed" : index === done ? "in_progress" : "pending";
      return { content, status, priority: "medium" };
    }),
  });
const ask = (toolCall: object) =>
  `ask ${JSON.stringify({
    toolCall,
    options: [
      { optionId: "allow", name: "Allow", kind: "allow_once" },
      { optionId: "always", name: "Always allow", kind: "allow_always" },
      { optionId: "reject", name: "Reject", kind: "reject_once" },
    ],
  })}`;

/** Sessions in every state, with the content of a working day. */
export async function stageDemo(hostler: Hostler): Promise<void> {
  hostler.configure({
    agents: ["claude", "codex"],
    settings: 'public_url = "https://hostler.example.net"',
    flags: [
      ...["--steers", "--config-options", "--option", "effort=medium,high"],
      ...["--login", hostler.login, "--offers", "additionalDirectories"],
    ],
  });
  hostler.write(hostler.login, "");
  hostler.write("shop/src/server.ts", files.SERVER);
  hostler.write("shop/.hostler.toml", 'check = "./scripts/test"\n');
  hostler.write("shop/scripts/test", `#!/bin/sh\ncat <<END\n${files.TEST_OUTPUT}END\n`);
  hostler.git(hostler.repo, "add", "--chmod=+x", "scripts/test");
  hostler.git(hostler.repo, "add", "src", ".hostler.toml");
  hostler.git(hostler.repo, "commit", "-qm", "Add the server");
  hostler.git(hostler.repo, "checkout", "--", "scripts");
  const site = hostler.makeRepo("website", { "README.md": "# Website\n" });
  await hostler.cli(["trust"]);
  // The scripted agent gives up on any one wait after two minutes.
  const forever = "sleep 3600";

  await play(hostler, {
    name: "vat-rounding",
    prompt: "Totals are a cent off when an order mixes VAT rates. Find out why and fix it.",
    script: [say("VAT was rounded for each line, and is now rounded once for each rate.")],
    files: { "src/vat.ts": "export const round = (cents: number) => Math.round(cents);\n" },
    until: "completed",
  });
  await hostler.cli(["merge", "vat-rounding"]);
  await play(hostler, {
    name: "request-logging",
    agent: "codex",
    prompt: "Log every request as one line of JSON, with its id and how long it took.",
    script: [
      say(
        "Every request now logs one line of JSON with `id`, `route`, `status` and `ms`. The `Authorization` header is never logged.",
      ),
    ],
    files: {
      "src/server.ts": files.SERVER.replace("  app.use(", "  app.use(logRequests());\n  app.use("),
    },
    until: "completed",
  });
  await play(hostler, {
    name: "pricing-page",
    cwd: site,
    agent: "codex",
    prompt: "Rebuild the pricing page from the new design, with a yearly toggle.",
    script: [tool("read", "Read src/pages/pricing.astro"), "fail -32603 the model is overloaded"],
    until: "failed",
  });
  await play(hostler, {
    name: "broken-links",
    cwd: site,
    prompt: "Fix the links that broke when the guides moved under /docs.",
    script: [
      say("Twelve links point at the old paths. One redirect covers them all."),
      ask({
        title: "Edit astro.config.ts",
        kind: "edit",
        content: diff(
          "astro.config.ts",
          "  redirects: {\n  },\n",
          '  redirects: {\n    "/guides/[...slug]": "/docs/[...slug]",\n  },\n',
        ),
      }),
    ],
    until: "waiting",
  });
  await play(hostler, {
    name: "order-search",
    prompt: "Let support staff search orders by customer, email or SKU.",
    script: ["env HOSTLER_CREDENTIAL", "spawn plain worker", "spawn setsid indexer", forever],
    until: "running",
  });
  const said = () => hostler.cli(["logs", "order-search", "--text"]);
  await expect.poll(said).toContain("spawned");
  await play(hostler, {
    name: "search-index",
    agent: "codex",
    token: /=(\S+?)spawned/.exec(await said())?.[1],
    prompt: "Add a trigram index for the order search, as a migration.",
    script: [
      plan(1, ["Read the schema", "Write the migration", "Compare query plans"]),
      think("A plain B-tree does not help with `ILIKE '%…%'`, so this wants `pg_trgm`."),
      tool("read", "Read db/schema.sql"),
      say("I'll build the index concurrently, so that writes to `orders` go on meanwhile."),
      tool("execute", "psql -f db/0042_search.sql", {
        status: "in_progress",
        content: output("CREATE EXTENSION\n"),
      }),
      forever,
    ],
    until: "running",
  });
  await hostler.cli([
    "send",
    "--detach",
    "search-index",
    "Then check the plan with EXPLAIN ANALYZE.",
  ]);
  await play(hostler, {
    name: "upgrade-stripe",
    agent: "codex",
    prompt: "Upgrade the Stripe SDK and move checkout to Payment Intents.",
    script: [
      tool("search", 'Search for "stripe.charges"'),
      tool("read", "Read src/checkout.ts"),
      say(
        "Checkout calls the Charges API in three places. I'll upgrade the SDK first, so that the type checker finds the rest.",
      ),
      ask({
        title: "Install the new SDK",
        kind: "execute",
        rawInput: { command: "npm install stripe@latest && npm run typecheck" },
      }),
    ],
    until: "waiting",
  });
  await play(hostler, {
    name: "rate-limit",
    prompt:
      "Add rate limiting to the public API, per API key. Health checks must never be throttled.",
    script: [
      update("available_commands_update", {
        availableCommands: [
          { name: "review", description: "Review the changes for bugs" },
          { name: "compact", description: "Summarise the conversation to free context" },
        ],
      }),
      think("The key is known only after `authenticate`, so the limiter has to follow it."),
      tool("read", "Read src/server.ts", { content: output(files.SERVER) }),
      tool("edit", "Write src/rateLimit.ts", {
        content: diff("src/rateLimit.ts", null, files.LIMITER + files.LIMITER_TEST),
      }),
      tool("edit", "Edit src/server.ts", {
        content: diff(
          "src/server.ts",
          '  app.use(authenticate(config.keys));\n  app.mount("/orders", orders);\n',
          '  app.use(authenticate(config.keys));\n  app.use(rateLimit({ perMinute: 600, burst: 50 }));\n  app.mount("/orders", orders);\n',
        ),
      }),
      tool("execute", "npm test", { content: output(files.TEST_OUTPUT) }),
      say(files.SUMMARY),
      plan(3, ["Write the limiter", "Mount it", "Test it"]),
      update("usage_update", {
        used: 61_400,
        size: 200_000,
        cost: { amount: 0.42, currency: "USD" },
      }),
    ],
    files: {
      "src/server.ts": files.LIMITED_SERVER,
      "src/rateLimit.ts": files.LIMITER,
      "test/rateLimit.test.ts": files.LIMITER_TEST,
    },
    until: "completed",
  });
  await stageConversations(hostler, site);
  await hostler.run("old-banner", ["Remove the autumn sale banner."], ["--draft"]);
  await hostler.cli(["archive", "old-banner"]);
  await hostler.api("sessions", { name: "scratch", agent: "terminal", cwd: hostler.repo });
  await hostler.api("sessions/scratch/ensure", {});
  await hostler.run(
    "usage-report",
    ["Email each customer a weekly report of their API usage."],
    ["--needs", "rate-limit"],
  );
  await hostler.run(
    "gift-cards",
    ["Sketch a data model for gift cards, with partial redemption."],
    ["--draft"],
  );
  await hostler.cli([
    "service",
    "start",
    "order-search",
    "web",
    "--",
    "sh",
    "-c",
    'echo "ready on port $PORT"; exec sleep 3600',
  ]);
}
