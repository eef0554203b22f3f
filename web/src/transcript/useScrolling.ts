import { useLayoutEffect, useRef, useState } from "react";
import type { Feed, Window } from "./Feed";

const NEAR_END_PX = 48;
const ABOVE_MARK_PX = 96;
const READ_AHEAD_PX = 600;

/** Keeps to the end while the reader is there, and otherwise keeps their row where it is. */
export function useScrolling(feed: Feed, window: Window | null) {
  const scroller = useRef<HTMLDivElement>(null);
  const content = useRef<HTMLDivElement>(null);
  const anchor = useRef<{ row: HTMLElement; top: number } | null>(null);
  const lastTop = useRef(0);
  const [isAway, setAway] = useState(false);

  const onScroll = () => {
    const box = scroller.current;
    if (!box) return;
    const toEnd = box.scrollHeight - box.scrollTop - box.clientHeight;
    const { hasLater } = feed.window.get() ?? {};
    // Growth alone puts the end out of reach too, so only moving up means leaving it.
    if (box.scrollTop < lastTop.current && toEnd > 4) feed.isFollowing = false;
    else if (toEnd < NEAR_END_PX && !hasLater) feed.isFollowing = true;
    lastTop.current = box.scrollTop;
    setAway(!feed.isFollowing && toEnd > NEAR_END_PX);

    const rows = [...(content.current?.querySelectorAll<HTMLElement>(".row") ?? [])];
    // The first row can be joined to an earlier one, and so is no anchor.
    const row =
      rows.find((one, index) => index > 0 && one.offsetTop >= box.scrollTop) ?? rows.at(-1);
    anchor.current = row ? { row, top: row.offsetTop } : null;
    if (box.scrollTop < READ_AHEAD_PX) feed.readEarlier().catch(() => {});
    else if (toEnd < READ_AHEAD_PX) feed.readLater();
  };

  const settle = () => {
    const box = scroller.current;
    if (!box) return;
    // A scroll event comes a frame late, and the reader may have moved since the last one.
    const toEnd = box.scrollHeight - box.scrollTop - box.clientHeight;
    if (box.scrollTop < lastTop.current && toEnd > NEAR_END_PX && anchor.current?.row.isConnected) {
      feed.isFollowing &&= anchor.current.row.offsetTop !== anchor.current.top;
    }
    if (feed.isFollowing) box.scrollTop = box.scrollHeight;
    else if (anchor.current?.row.isConnected) {
      const top = anchor.current.row.offsetTop;
      if (top !== anchor.current.top) box.scrollTop = lastTop.current + top - anchor.current.top;
      anchor.current.top = top;
    }
    lastTop.current = box.scrollTop;
    setAway(!feed.isFollowing && toEnd > NEAR_END_PX);
  };

  useLayoutEffect(settle, [window]);

  const hasShownMark = useRef(false);
  useLayoutEffect(() => {
    if (hasShownMark.current || feed.marked === undefined) return;
    const box = scroller.current;
    const row = content.current?.querySelector<HTMLElement>(".row[aria-current]");
    if (!box || !row) return;
    hasShownMark.current = true;
    box.scrollTop = row.offsetTop - ABOVE_MARK_PX;
    onScroll();
  });

  useLayoutEffect(() => {
    const observer = new ResizeObserver(settle);
    for (const element of [scroller.current, content.current])
      if (element) observer.observe(element);
    return () => {
      observer.disconnect();
      void feed.follow();
    };
  }, [feed]);

  return { scroller, content, onScroll, isAway: isAway || window?.isPaused === true };
}
