import { useInfiniteQuery } from "@tanstack/react-query";
import { Archive, Bot, Ellipsis, User, Wrench } from "lucide-react";
import { api, data } from "../api/client";
import type { Hit } from "../api/types";
import { bestFirst } from "../lib/rank";
import { messagePath, navigate, sessionPath } from "../lib/router";
import { useDebounced } from "../lib/useDebounced";
import { useArchived } from "../state/archived";
import { matches, projectName } from "../state/stage";
import type { Option } from "./usePaletteOptions";

const SHORTEST_SEARCH = 2;
const ARCHIVED_SHOWN = 10;
const POLL_WHILE_INDEXING_MS = 1000;
const ICONS = { prompt: User, reply: Bot, tool: Wrench };

function useHits(q: string) {
  return useInfiniteQuery({
    queryKey: ["search", q],
    queryFn: ({ pageParam: after, signal }) =>
      data(api.GET("/v1/search", { params: { query: { q, after } }, signal })),
    initialPageParam: undefined as number | undefined,
    getNextPageParam: ({ next }) => next,
    enabled: q.length >= SHORTEST_SEARCH,
    refetchInterval: ({ state }) =>
      Boolean(state.data?.pages[0]?.indexing) && POLL_WHILE_INDEXING_MS,
  });
}

function optionOf({ session, name, archived, kind, snippet, after_seq }: Hit): Option {
  const Icon = ICONS[kind];
  return {
    key: `${session} ${after_seq}`,
    group: "Transcripts",
    label: snippet.map(({ text, matched }, index) =>
      matched ? <mark key={index}>{text}</mark> : text,
    ),
    icon: <Icon />,
    detail: <span className="faint clip">{archived ? `${name}, archived` : name}</span>,
    run: () => navigate(messagePath(session, after_seq)),
  };
}

/** What only the daemon can find: archived sessions, and messages in any session. */
export function useSearchOptions(typed: string) {
  const isWanted = typed.length >= SHORTEST_SEARCH;
  const settled = useDebounced(typed);
  const [archive, hits] = [useArchived(isWanted), useHits(settled)];
  if (!isWanted) return { options: [], isRead: true };
  const pages = settled === typed ? hits.data?.pages : undefined;
  const archived = bestFirst(archive.data?.filter((one) => matches(one, typed)) ?? [], typed);
  const options: Option[] = [
    ...archived.slice(0, ARCHIVED_SHOWN).map((session) => ({
      key: session.id,
      group: "Archive",
      label: session.name,
      icon: <Archive />,
      detail: <span className="faint">{projectName(session)}</span>,
      run: () => navigate(sessionPath(session.id)),
    })),
    ...(pages?.flatMap(({ items }) => items.map(optionOf)) ?? []),
  ];
  if (pages && hits.hasNextPage) {
    options.push({
      key: ":more",
      group: "Transcripts",
      label: "Show older messages",
      icon: <Ellipsis />,
      staysOpen: true,
      run: () => hits.fetchNextPage({ cancelRefetch: false }),
    });
  }
  const isRead = Boolean(archive.data && pages && !pages[0]?.indexing);
  return { options, isRead, error: hits.error ?? archive.error };
}
