import { api, data } from "../api/client";
import { navigate } from "../lib/router";

const WORKER = "/worker.js";

interface TrustedTypes {
  createPolicy(
    name: string,
    rules: { createScriptURL(): string },
  ): { createScriptURL(url: string): string };
}

/** The page's policy takes no plain string as a script's address. This one gives only ours. */
const policy = (window as { trustedTypes?: TrustedTypes }).trustedTypes?.createPolicy("worker", {
  createScriptURL: () => WORKER,
});

/** It takes HTTPS or localhost, and on an iPhone the page has to be on the Home Screen. */
export const canPush = "serviceWorker" in navigator && "PushManager" in window;

function bytesOf(base64url: string): Uint8Array<ArrayBuffer> {
  const text = atob(base64url.replaceAll("-", "+").replaceAll("_", "/"));
  return Uint8Array.from(text, (letter) => letter.charCodeAt(0));
}

/** It can be repeated, and that ties the subscription to the token that the page has now. */
export async function subscribe(): Promise<void> {
  await navigator.serviceWorker.register(policy?.createScriptURL(WORKER) ?? WORKER);
  const { pushManager } = await navigator.serviceWorker.ready;
  const key = bytesOf((await data(api.POST("/v1/push/key"))).public_key);
  // Another home may have been served at this address.
  const former = await pushManager.getSubscription();
  const formerKey = new Uint8Array(former?.options.applicationServerKey ?? new ArrayBuffer(0));
  if (formerKey.join() !== key.join()) await former?.unsubscribe();
  const made = await pushManager.subscribe({ userVisibleOnly: true, applicationServerKey: key });
  const { p256dh = "", auth = "" } = made.toJSON().keys ?? {};
  await api.POST("/v1/push/subscribe", {
    body: { endpoint: made.endpoint, keys: { p256dh, auth } },
  });
}

export async function unsubscribe(): Promise<void> {
  const registration = await navigator.serviceWorker.getRegistration();
  const subscription = await registration?.pushManager.getSubscription();
  if (!subscription) return;
  await subscription.unsubscribe();
  // If the daemon is away, the push service tells it with the next notification.
  await api
    .POST("/v1/push/unsubscribe", { body: { endpoint: subscription.endpoint } })
    .catch(() => {});
}

/** Opens what a tapped notification is about, until the returned function is called. */
export function followTaps(): () => void {
  if (!canPush) return () => {};
  const open = ({ data: path }: MessageEvent) => typeof path === "string" && navigate(path);
  navigator.serviceWorker.addEventListener("message", open);
  return () => navigator.serviceWorker.removeEventListener("message", open);
}
