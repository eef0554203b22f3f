import { failureOf } from "../api/client";
import type { Session } from "../api/types";
import { navigate, sessionPath } from "../lib/router";
import { saved } from "../lib/saved";
import { toast } from "../ui/Toasts";
import { heldOf, stallOf } from "./pullRequests";
import { canPush, followTaps, subscribe, unsubscribe } from "./push";
import { isWatcher, sessions } from "./sessions";
import { conditionOf, labelOf } from "./stage";

export const wantsNotifications = saved("notifications", false);

export async function toggleNotifications(): Promise<void> {
  if (wantsNotifications.get()) {
    if (canPush) await unsubscribe();
    return wantsNotifications.set(false);
  }
  if (!("Notification" in window)) {
    return toast("Notifications need HTTPS, and on an iPhone this page on the Home Screen.");
  }
  const isGranted = (await Notification.requestPermission()) === "granted";
  wantsNotifications.set(isGranted);
  if (!isGranted) return toast("The browser blocks notifications from this page.");
  try {
    if (!canPush) throw new Error("this browser has no push service here");
    await subscribe();
    toast("Notifications are on, even with no tab open.");
  } catch (error) {
    toast(`Notifications are on only while a tab is open: ${failureOf(error).message}`);
  }
}

function news(before: Session | undefined, now: Session): string | null {
  const asked = now.pending.find(({ id }) => !before?.pending.some((old) => old.id === id));
  if (asked) return `Needs approval: ${asked.tool.title}`;
  const question = now.questions?.find(
    ({ id }) => !before?.questions?.some((old) => old.id === id),
  );
  if (question) return `Needs an answer: ${question.message}`;
  // Its text is an outsider's, so it is shown only where it can be read whole.
  const held = heldOf(now).find(({ id }) => !before?.held_comments?.some((old) => old.id === id));
  if (held) return `A comment by ${held.author} is held for you`;
  const stall = stallOf(now);
  if (stall && stall.label !== (before && stallOf(before)?.label)) {
    return `${stall.label}: ${stall.failure.message.split("\n")[0]}`;
  }
  const condition = conditionOf(now);
  if (now.reviews || (before && conditionOf(before) === condition)) return null;
  if (["budget", "goal", "reply"].includes(condition)) return `${labelOf(now)}: ${now.title}`;
  if (condition === "failed") return `Failed: ${now.title}`;
  if (condition === "blocked") return `Cannot land: ${now.title}`;
  // Settling what the forge held up finishes nothing, and nor does a dropped goal or a dismissal.
  if (before && ["forge", "goal", "reply"].includes(conditionOf(before))) return null;
  return condition === "finished" ? `Finished: ${now.title}` : null;
}

function show(session: Session, body: string): void {
  try {
    const notification = new Notification(session.name, { body, tag: session.id });
    notification.onclick = () => {
      window.focus();
      navigate(sessionPath(session.id));
      notification.close();
    };
  } catch {
    // Phones allow notifications only from a service worker.
  }
}

/** Announces what begins to need a person, until the returned function is called. */
export function announceChanges(): () => void {
  if (canPush && wantsNotifications.get()) {
    subscribe().catch((error) => console.warn("The push subscription was not renewed:", error));
  }
  let known = sessions.get();
  const stopFollowing = followTaps();
  const stopAnnouncing = sessions.subscribe(() => {
    const before = known && new Map(known.map((session) => [session.id, session]));
    known = sessions.get();
    if (!before || !wantsNotifications.get() || !isWatcher.get()) return;
    for (const session of known ?? []) {
      const isInView = document.hasFocus() && location.pathname.includes(session.id);
      const body = isInView ? null : news(before.get(session.id), session);
      if (body) show(session, body);
    }
  });
  return () => {
    stopFollowing();
    stopAnnouncing();
  };
}
