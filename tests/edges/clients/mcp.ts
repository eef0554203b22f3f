// The official MCP client. Its argument is a `Server`, as JSON.

import {
  type CallToolRequestParams,
  Client,
  StreamableHTTPClientTransport,
} from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { serve } from "./remote.ts";

type Server = { version?: string } & (
  | { url: string; token: string }
  | { command: string; args: string[]; env: Record<string, string> }
);

const server = JSON.parse(process.argv[2] ?? "") as Server;
const client = new Client(
  { name: "tests", version: "0" },
  { versionNegotiation: { mode: server.version ? { pin: server.version } : "legacy" } },
);
await client.connect(
  "url" in server
    ? new StreamableHTTPClientTransport(new URL(server.url), {
        requestInit: { headers: { Authorization: `Bearer ${server.token}` } },
      })
    : new StdioClientTransport(server),
);
await serve(({ method, params }) =>
  method === "tools/list" ? client.listTools() : client.callTool(params as CallToolRequestParams),
);
await client.close();
