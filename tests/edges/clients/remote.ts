// Lets a test work a client: one call a line on stdin, and one report a line on stdout.

import { createInterface } from "node:readline";

export interface Call {
  id: number;
  method: string;
  params: Record<string, unknown>;
}

export function report(line: object): void {
  console.log(JSON.stringify(line));
}

/** Calls run side by side. Returns at the end of the input. */
export async function serve(perform: (call: Call) => Promise<unknown>): Promise<void> {
  for await (const line of createInterface({ input: process.stdin })) {
    const call = JSON.parse(line) as Call;
    perform(call).then(
      (result) => report({ id: call.id, result: result ?? null }),
      (error: Error & { code?: unknown; data?: unknown }) =>
        report({ id: call.id, error: { code: error.code, message: error.message, data: error.data } }),
    );
  }
}
