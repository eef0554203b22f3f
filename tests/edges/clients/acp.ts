// The official ACP client, as an editor. Its arguments are the agent's command. It reports what the
// agent sends as the SDK has parsed it. The call `choose` answers the latest request for permission,
// and `fill` the latest question.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { Readable, Writable } from "node:stream";
import * as acp from "@agentclientprotocol/sdk";
import { report, serve } from "./remote.ts";

const [program = "", ...args] = process.argv.slice(2);
const agent = spawn(program, args, { stdio: ["pipe", "pipe", "inherit"] });
const stream = acp.ndJsonStream(
  Writable.toWeb(agent.stdin),
  Readable.toWeb(agent.stdout) as ReadableStream<Uint8Array>,
);

let choose: ((optionId: string) => void) | undefined;
let fill: ((response: acp.CreateElicitationResponse) => void) | undefined;
const connection = acp
  .client({ name: "tests" })
  .onNotification(acp.methods.client.session.update, ({ params }) => report(params))
  .onRequest(acp.methods.client.session.requestPermission, ({ params, signal }) => {
    report({ question: params });
    signal.addEventListener("abort", () => report({ withdrawn: params.toolCall.toolCallId }));
    return new Promise<acp.RequestPermissionResponse>((resolve) => {
      choose = (optionId) => resolve({ outcome: { outcome: "selected", optionId } });
    });
  })
  .onRequest(acp.methods.client.elicitation.create, ({ params, signal }) => {
    report({ form: params });
    signal.addEventListener("abort", () => report({ withdrawn: params.message }));
    return new Promise<acp.CreateElicitationResponse>((resolve) => {
      fill = resolve;
    });
  })
  .connect(stream);

await serve(async ({ method, params }) => {
  if (method === "choose") return choose?.(String(params.option));
  if (method === "fill") return fill?.(params as acp.CreateElicitationResponse);
  if (method === "session/cancel") return connection.agent.notify(method as string, params);
  return connection.agent.request(method, params);
});
agent.stdin.end();
const [status] = (await once(agent, "exit")) as [number | null];
process.exit(status ?? 1);
