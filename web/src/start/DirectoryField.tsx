import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { Folder, FolderGit2 } from "lucide-react";
import { useRef } from "react";
import { api, data } from "../api/client";
import { baseName } from "../lib/format";
import { Button } from "../ui/Button";

const MOST_SHOWN = 8;

/** The directories that complete a typed path. With no path, those in the home directory. */
export function useCompletions(path: string, isNeeded: boolean) {
  return useQuery({
    queryKey: ["directories", path],
    queryFn: ({ signal }) =>
      data(api.GET("/v1/directories", { params: { query: { path } }, signal })),
    enabled: isNeeded,
    // Otherwise the form would jump with each letter.
    placeholderData: keepPreviousData,
  });
}

/** A path on the daemon's machine, which can be typed or picked one directory at a time. */
export function DirectoryField(props: { value: string; onChange: (path: string) => void }) {
  const field = useRef<HTMLInputElement>(null);
  const found = useCompletions(props.value.trim(), true).data;
  const others = found?.items.filter(({ path }) => path !== found.path) ?? [];
  const pick = (path: string) => {
    props.onChange(path);
    field.current?.focus();
  };
  return (
    <>
      <input
        ref={field}
        className="field mono"
        aria-label="Directory"
        placeholder="~/your/project"
        autoCapitalize="off"
        autoComplete="off"
        spellCheck={false}
        value={props.value}
        onChange={({ target }) => props.onChange(target.value)}
      />
      {others.length > 0 && (
        <fieldset className="chips" aria-label="Directories">
          {others.slice(0, MOST_SHOWN).map(({ path, is_repository }) => (
            <Button
              key={path}
              look="quiet"
              icon={is_repository ? FolderGit2 : Folder}
              title={path}
              onClick={() => pick(is_repository ? path : `${path}/`)}
            >
              <span className="clip">{baseName(path)}</span>
            </Button>
          ))}
          {others.length > MOST_SHOWN && <span className="note">Type to find others</span>}
        </fieldset>
      )}
    </>
  );
}
