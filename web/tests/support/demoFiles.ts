// The repository of the demonstration, and what its agents make of it.

export const SERVER = `import { Router } from "./router";
import { authenticate } from "./auth";
import { orders } from "./routes/orders";
import { products } from "./routes/products";

export function createServer(config: Config): Router {
  const app = new Router();

  app.use(authenticate(config.keys));
  app.mount("/orders", orders);
  app.mount("/products", products);

  app.get("/health", () => Response.json({ ok: true }));
  return app;
}
`;

export const LIMITED_SERVER = SERVER.replace(
  "import { orders }",
  'import { rateLimit } from "./rateLimit";\nimport { orders }',
)
  .replace('\n  app.get("/health", () => Response.json({ ok: true }));\n', "")
  .replace(
    "\n  app.use(authenticate(config.keys));\n",
    `  app.get("/health", () => Response.json({ ok: true }));

  app.use(authenticate(config.keys));
  app.use(rateLimit({ perMinute: 600, burst: 50 }));
`,
  );

export const LIMITER = `import type { Middleware } from "./router";

/** A token bucket for each API key. */
export function rateLimit({ perMinute, burst }: Limits): Middleware {
  const buckets = new Map<string, Bucket>();

  return (request, next) => {
    const bucket = buckets.get(request.key) ?? new Bucket(burst);
    buckets.set(request.key, bucket);
    bucket.refill(perMinute / 60_000);

    if (bucket.take()) return next(request);
    const headers = { "Retry-After": String(bucket.secondsUntilNext()) };
    return new Response("Too many requests", { status: 429, headers });
  };
}
`;

export const LIMITER_TEST = `import { expect, test } from "vitest";
import { client } from "./support";

test("the request after a burst is refused", async () => {
  const answers = await client("key-a").repeat(51, "/products");
  expect(answers.at(-1)?.status).toBe(429);
});
`;

export const TEST_OUTPUT = ` ✓ test/orders.test.ts (18 tests) 212ms
 ✓ test/products.test.ts (11 tests) 96ms
 ✓ test/rateLimit.test.ts (4 tests) 41ms

 Test Files  3 passed (3)
      Tests  33 passed (33)
`;

export const SUMMARY = `Each API key now has its own token bucket: **600 requests a minute**, with bursts of 50. Past that, the answer is a \`429\` that says when to come back:

\`\`\`ts
const headers = { "Retry-After": String(bucket.secondsUntilNext()) };
return new Response("Too many requests", { status: 429, headers });
\`\`\`

- \`/health\` is mounted ahead of the limiter, so probes are never throttled.
- Buckets live in memory. With several instances, they should move to Redis.`;
