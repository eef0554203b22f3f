import { useQuery } from "@tanstack/react-query";
import { useState } from "react";
import { api, data, failureOf } from "../api/client";
import { sentence } from "../lib/format";
import type { ReviewedFile } from "./files";

/** Only raster formats. An SVG can hold a script, and its diff is text anyway. */
const TYPES = new Map([
  ["png", "image/png"],
  ["jpg", "image/jpeg"],
  ["jpeg", "image/jpeg"],
  ["gif", "image/gif"],
  ["webp", "image/webp"],
]);

/** Which diff a file is of. */
export interface DiffSource {
  session: string;
  turn?: number;
  from?: string;
}

const typeOf = (path: string) => TYPES.get(path.split(".").pop()?.toLowerCase() ?? "");

export const isPicture = ({ path, added }: ReviewedFile) => added == null && Boolean(typeOf(path));

/** A changed picture, before and after. */
export function Pictures({ source, file }: { source: DiffSource; file: ReviewedFile }) {
  const { path, old_path, sides } = file;
  const isRenamedOnly = !sides.old && !sides.new;
  return (
    <div className="diff-pictures">
      {sides.old && (
        <Side
          key={`old ${sides.blobs}`}
          source={source}
          side="old"
          path={old_path ?? path}
          blobs={sides.blobs}
        />
      )}
      {(sides.new || isRenamedOnly) && (
        <Side
          key={`new ${sides.blobs}`}
          source={source}
          side="new"
          path={path}
          blobs={sides.blobs}
        />
      )}
    </div>
  );
}

function Side(props: { source: DiffSource; side: "old" | "new"; path: string; blobs?: string }) {
  const { source, side, path, blobs } = props;
  const { session: id, turn, from } = source;
  const params = { path: { id }, query: { path, side, turn, from } };
  const { data: file, error } = useQuery({
    queryKey: ["diff-file", params, blobs],
    queryFn: ({ signal }) => data(api.GET("/v1/sessions/{id}/diff/file", { params, signal })),
  });
  const [isBroken, setBroken] = useState(false);
  const caption = side === "old" ? "Before" : "After";
  const problem = isBroken ? "It is not a picture." : error && sentence(failureOf(error).message);
  return (
    <figure>
      <figcaption className="faint">{caption}</figcaption>
      {file && !problem ? (
        <img
          src={`data:${typeOf(path) ?? "image/png"};base64,${file.data}`}
          alt={`${caption}: ${path}`}
          onError={() => setBroken(true)}
        />
      ) : (
        <p className="muted">{problem || "Loading…"}</p>
      )}
    </figure>
  );
}
