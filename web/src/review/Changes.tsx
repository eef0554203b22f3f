import { useQuery } from "@tanstack/react-query";
import { useMemo, useState } from "react";
import { api, data, failureOf } from "../api/client";
import { versionOf } from "../api/queries";
import { useRefreshOnChange } from "../api/queryClient";
import type { Session } from "../api/types";
import { StaleNote } from "../nodes/StaleNote";
import { DiffView } from "../text/DiffView";
import { Button } from "../ui/Button";
import { Problem } from "../ui/Problem";
import { Unknown } from "../ui/Unknown";
import { FileFrame } from "./FileDiff";
import { FILES_PER_PAGE, filesOf } from "./files";

interface Props {
  session: Session;
  /** Another session to compare it with, in place of its base. */
  from?: Session;
  /** The paths to show. */
  only?: string[];
}

/** A session's diff, to read and not to comment on. */
export function Changes({ session, from, only }: Props) {
  const params = { path: { id: session.id }, query: { from: from?.id } };
  const queryKey = ["changes", session.id, from?.id];
  useRefreshOnChange(queryKey, `${versionOf(session)} ${versionOf(from)}`);
  const diff = useQuery({
    queryKey,
    queryFn: ({ signal }) => data(api.GET("/v1/sessions/{id}/diff", { params, signal })),
  });
  const paths = only?.join("\0");
  const files = useMemo(() => filesOf(diff.data, paths?.split("\0")), [diff.data, paths]);
  const [limit, setLimit] = useState(FILES_PER_PAGE);
  return (
    <>
      {diff.error && <Problem failure={failureOf(diff.error)} />}
      {diff.isPending && <Unknown />}
      <StaleNote diff={diff.data} />
      {files.slice(0, limit).map((file) => (
        <FileFrame
          key={file.path}
          source={{ session: session.id, from: from?.id }}
          file={file}
          startsOpen={file.startsOpen}
        >
          <DiffView path={file.path} hunks={file.hunks} isNumbered />
        </FileFrame>
      ))}
      {files.length > limit && (
        <Button onClick={() => setLimit(limit + FILES_PER_PAGE)}>Show more files</Button>
      )}
      {diff.data && files.length === 0 && !only && (
        <p className="chart-note">{from ? "Their files are the same." : "No unmerged changes."}</p>
      )}
    </>
  );
}
