// The saved review comments. The daemon keeps them, so every device shows the same.

import { useQuery } from "@tanstack/react-query";
import { useEffect } from "react";
import { api, data, on } from "../api/client";
import { queryClient, refresh, useRefreshOnChange } from "../api/queryClient";
import type { Session } from "../api/types";
import { attempt } from "../ui/Toasts";
import { adoptOldComments, type Comment, draftsOn } from "./drafts";

const ROUTE = "/v1/sessions/{id}/review-comments/{comment}";

const keyOf = (session: string) => ["review-comments", session];

export function useSavedComments({ id, review_comments }: Session) {
  useRefreshOnChange(keyOf(id), JSON.stringify(review_comments ?? null));
  useEffect(() => {
    const finished = adoptOldComments(id);
    void attempt(() => Promise.all(finished.map((comment) => saveComment(id, comment))));
  }, [id]);
  return useQuery({
    queryKey: keyOf(id),
    queryFn: async ({ signal }): Promise<Comment[]> => {
      const { items } = await data(
        api.GET("/v1/sessions/{id}/review-comments", { ...on(id), signal }),
      );
      return items.map((one) => ({
        ...one,
        line: { removed: false, before: [], after: [], ...one.line },
      }));
    },
  });
}

/** Shows a change at once. A listing that is on its way may be older, so it is started again. */
async function showChange(session: string, change: (all: Comment[]) => Comment[]): Promise<void> {
  const queryKey = keyOf(session);
  await queryClient.cancelQueries({ queryKey });
  queryClient.setQueryData<Comment[]>(queryKey, (all) => change(all ?? []));
  refresh(queryKey);
}

/** The draft ends only once the daemon has its text. */
export async function saveComment(session: string, comment: Comment): Promise<void> {
  const { id, path, line, text } = comment;
  const params = { path: { id: session, comment: id } };
  await api.PUT(ROUTE, { params, body: { path, line, text } });
  await showChange(session, (all) =>
    all.some((one) => one.id === id)
      ? all.map((one) => (one.id === id ? comment : one))
      : [...all, comment],
  );
  draftsOn(session).update((all) => all.filter((one) => one.id !== id || one.text !== text));
}

export async function deleteComment(session: string, id: string): Promise<void> {
  await api.DELETE(ROUTE, { params: { path: { id: session, comment: id } } });
  await showChange(session, (all) => all.filter((one) => one.id !== id));
}

/** With the same `key`, a retry after a lost answer makes no second turn. */
export async function sendComments(session: string, key: string): Promise<void> {
  await api.POST("/v1/sessions/{id}/review", { ...on(session), body: { key } });
}
