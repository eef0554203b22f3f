// Shows what the daemon pushes. It has no token, and stands between the page and nothing.

const worker = self as unknown as ServiceWorkerGlobalScope;

interface Pushed {
  title: string;
  body: string;
  path: string;
  /** A later notification about the same session takes this one's place. */
  tag: string;
}

worker.addEventListener("install", () => void worker.skipWaiting());

// Every push is shown, since a browser ends a subscription whose pushes are silent.
worker.addEventListener("push", (event) => {
  if (!event.data) return;
  const { title, body, path, tag } = event.data.json() as Pushed;
  const options = { body, tag, data: path, icon: "/icon-192.png", renotify: true };
  event.waitUntil(worker.registration.showNotification(title, options));
});

async function open(path: string): Promise<void> {
  const [tab] = await worker.clients.matchAll({ type: "window", includeUncontrolled: true });
  if (!tab) return void (await worker.clients.openWindow(path));
  tab.postMessage(path);
  await tab.focus();
}

worker.addEventListener("notificationclick", (event) => {
  event.notification.close();
  event.waitUntil(open(String(event.notification.data)));
});
