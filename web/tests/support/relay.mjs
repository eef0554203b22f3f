// Runs inside a network namespace, and joins a Unix socket to a port of its loopback.
// It ends with its input, so it also ends if the tests are killed.

import { connect, createServer } from "node:net";
import { pipeline } from "node:stream";

const [socket, port] = process.argv.slice(2);

createServer((outside) =>
  pipeline(outside, connect(Number(port), "127.0.0.1"), outside, () => {}),
).listen(socket, () => console.log("ready"));
process.stdin.on("end", () => process.exit()).resume();
