import { once } from "node:events";
import { type AddressInfo, connect, createServer, type Server } from "node:net";
import { join } from "node:path";
import { pipeline } from "node:stream";
import { Child } from "./Child";

const IS_ROOT = process.getuid?.() === 0;
const PATH = "/usr/bin:/bin:/usr/sbin:/sbin";

/**
 * Network and mount namespaces with only loopback, so that nothing in them can reach a real service.
 * The browser stays outside, and reaches `port` inside under the same address.
 */
export class Network {
  private constructor(
    readonly port: number,
    private readonly entrance: Server,
    private readonly holder: Child,
  ) {}

  static async start(dir: string): Promise<Network> {
    const socket = join(dir, "relay.sock");
    const entrance = createServer((client) => pipeline(client, connect(socket), client, () => {}));
    await once(entrance.listen(0, "127.0.0.1"), "listening");
    const { port } = entrance.address() as AddressInfo;
    const command = [
      ...["unshare", "--net", "--mount", ...(IS_ROOT ? [] : ["--map-current-user", "--keep-caps"])],
      ...["sh", "-c", 'ip link set lo up && exec "$@"', "sh"],
      ...[process.execPath, join(import.meta.dirname, "relay.mjs"), socket, String(port)],
    ];
    const holder = new Child(command, { PATH });
    await holder.readLine();
    return new Network(port, entrance, holder);
  }

  /** The prefix that runs a command inside. Entering a mount namespace resets the directory. */
  enter(cwd: string): string[] {
    const user = IS_ROOT ? [] : ["--user", "--preserve-credentials"];
    const target = `--target=${this.holder.pid}`;
    return ["nsenter", target, "--net", "--mount", ...user, "env", "-C", cwd];
  }

  async dispose(): Promise<void> {
    this.entrance.close();
    await this.holder.end();
  }
}
