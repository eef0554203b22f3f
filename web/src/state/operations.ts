import { useQuery } from "@tanstack/react-query";
import { useEffect, useEffectEvent } from "react";
import { api, data, failureOf } from "../api/client";
import { refresh } from "../api/queryClient";
import type { Operation } from "../api/types";
import { toast } from "../ui/Toasts";

/** The stream of changes does not tell of a cancel that is under way. */
const POLL_WHILE_RUNNING_MS = 2000;

/** These last for hours or days, and each has a place of its own. Their steps are listed. */
const LONG_LIVED: Operation["kind"][] = ["watch", "goal", "attempts", "schedule"];

const NOUNS: Partial<Record<Operation["kind"], string>> = {
  create: "creation",
  setup: "set-up",
  remove: "removal",
  describe: "description",
  pull_request: "publishing",
  comments: "settling of comments",
  provision: "provisioning",
  unknown: "operation",
};

export const nounOf = ({ kind }: Operation) => NOUNS[kind] ?? kind;

/** Such as "merge of a, b". */
export function titleOf(operation: Operation): string {
  const names = operation.sessions.map(({ name }) => name).join(", ");
  return names ? `${nounOf(operation)} of ${names}` : nounOf(operation);
}

export const isAbout = (operation: Operation, session: string) =>
  operation.sessions.some(({ id }) => id === session);

/** The operations in progress, oldest first. The long-lived are not among them. */
export function useOperations(): Operation[] {
  const query = useQuery({
    queryKey: ["operations"],
    queryFn: async ({ signal }) => {
      const all = await data(api.GET("/v1/operations", { signal }));
      return all.filter(({ kind }) => !LONG_LIVED.includes(kind));
    },
    refetchOnMount: false,
    refetchInterval: ({ state }) => Boolean(state.data?.length) && POLL_WHILE_RUNNING_MS,
  });
  return query.data ?? [];
}

export const refreshOperations = () => refresh(["operations"]);

export async function cancelOperation({ id }: Operation): Promise<void> {
  const params = { path: { operation: id } };
  const ended = await data(api.POST("/v1/operations/{operation}/cancel", { params }));
  refreshOperations();
  if (ended.status === "succeeded") toast(`It was too late to cancel the ${titleOf(ended)}.`);
}

interface FollowerProps {
  operation: string;
  onRead: (operation: Operation) => void;
  /** The daemon no longer knows it. */
  onGone: () => void;
}

/** Keeps reading one operation for as long as it is on the page. */
export function OperationFollower({ operation, onRead, onGone }: FollowerProps) {
  const params = { path: { operation } };
  const { data: found, error } = useQuery({
    queryKey: ["operations", operation],
    queryFn: ({ signal }) => data(api.GET("/v1/operations/{operation}", { params, signal })),
    refetchInterval: POLL_WHILE_RUNNING_MS,
  });
  const read = useEffectEvent(onRead);
  const gone = useEffectEvent(onGone);
  useEffect(() => {
    if (found) read(found);
    if (error && failureOf(error).code === "not_found") gone();
  }, [found, error]);
  return null;
}
