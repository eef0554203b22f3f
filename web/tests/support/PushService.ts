import { createECDH, createPublicKey, randomBytes, verify } from "node:crypto";
import { once } from "node:events";
import { createServer, type IncomingHttpHeaders } from "node:http";
import { createRequire } from "node:module";
import type { AddressInfo } from "node:net";
import { buffer } from "node:stream/consumers";
import type { BrowserContext } from "@playwright/test";

/** The implementation by the author of the content coding, so that ours is not its own judge. */
const ece = createRequire(import.meta.url)("http_ece") as {
  decrypt(body: Buffer, parameters: object): Buffer;
};

/** Stands in for a browser's push service, and holds that browser's keys. */
export class PushService {
  readonly received: { headers: IncomingHttpHeaders; body: Buffer }[] = [];
  private readonly keys = createECDH("prime256v1");
  private readonly auth = randomBytes(16);
  private readonly server = createServer(async (request, response) => {
    this.received.push({ headers: request.headers, body: await buffer(request) });
    response.writeHead(201).end();
  });

  get origin(): string {
    return `http://127.0.0.1:${(this.server.address() as AddressInfo).port}`;
  }

  /** The pages of `context` subscribe here, and not at their browser's maker. */
  async serve(context: BrowserContext): Promise<void> {
    await once(this.server.listen(0, "127.0.0.1"), "listening");
    const keys = {
      p256dh: this.keys.generateKeys("base64url"),
      auth: this.auth.toString("base64url"),
    };
    await context.addInitScript(
      (json) => {
        const subscription = {
          ...json,
          options: {},
          toJSON: () => json,
          unsubscribe: async () => localStorage.removeItem("subscribed"),
        } as unknown as PushSubscription;
        PushManager.prototype.getSubscription = async () =>
          localStorage.getItem("subscribed") ? subscription : null;
        PushManager.prototype.subscribe = async (options = {}) => {
          localStorage.setItem("subscribed", (options.applicationServerKey as Uint8Array).join());
          return subscription;
        };
      },
      { endpoint: `${this.origin}/browser`, keys },
    );
  }

  decrypt(body: Buffer): string {
    const authSecret = this.auth.toString("base64url");
    return ece
      .decrypt(body, { version: "aes128gcm", privateKey: this.keys, authSecret })
      .toString();
  }

  dispose(): void {
    this.server.close().closeAllConnections();
  }
}

/** The key and the claims of a VAPID header. It throws unless the signature is that key's. */
export function readAuthorization(header = ""): { key: Buffer; claims: Record<string, unknown> } {
  const [, head, claims = "", signature = "", encoded = ""] =
    /^vapid t=([^.]+)\.([^.]+)\.([^,]+), k=(.+)$/.exec(header) ?? [];
  const point = Buffer.from(encoded, "base64url");
  const [x, y] = [point.subarray(1, 33), point.subarray(33)].map((half) =>
    half.toString("base64url"),
  );
  const key = createPublicKey({ format: "jwk", key: { kty: "EC", crv: "P-256", x, y } });
  const signed = Buffer.from(`${head}.${claims}`);
  if (
    !verify(
      "sha256",
      signed,
      { key, dsaEncoding: "ieee-p1363" },
      Buffer.from(signature, "base64url"),
    )
  ) {
    throw new Error(`the signature is wrong: ${header}`);
  }
  return { key: point, claims: JSON.parse(Buffer.from(claims, "base64url").toString()) };
}
