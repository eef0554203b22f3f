import { useQuery } from "@tanstack/react-query";
import { SearchX } from "lucide-react";
import { useState } from "react";
import { api, data, failureOf } from "../api/client";
import { versionOf } from "../api/queries";
import { useRefreshOnChange } from "../api/queryClient";
import type { Session } from "../api/types";
import { sentence } from "../lib/format";
import { useStore } from "../lib/store";
import { Changes } from "../review/Changes";
import { PageHeader } from "../shell/PageHeader";
import { sessions } from "../state/sessions";
import { projectName } from "../state/stage";
import { Message } from "../text/Message";
import { Empty, Picker } from "../ui/bits";
import { Problem } from "../ui/Problem";
import { Unknown } from "../ui/Unknown";
import { AttemptCard } from "./AttemptCard";

function useComparison(name: string) {
  const queryKey = ["attempts", name];
  const query = useQuery({
    queryKey,
    queryFn: ({ signal }) =>
      data(api.GET("/v1/attempts/{name}", { params: { path: { name } }, signal })),
  });
  // Those of every task, since the group is known only from the first answer.
  const listed = useStore(sessions)?.filter(({ attempt }) => attempt);
  const shown = listed?.map((one) => [versionOf(one), one.goal, one.work, one.usage?.cost]);
  useRefreshOnChange(queryKey, JSON.stringify(shown));
  return query;
}

/** The attempts at one task, the best first. `name` is the task's, or the id of any attempt. */
export function ComparePage({ name }: { name: string }) {
  const { data: comparison, error } = useComparison(name);
  const all = comparison?.attempts.map(({ session }) => session) ?? [];
  const [best] = all;
  if (!comparison || !best) {
    return (
      <>
        <PageHeader title="Attempts" />
        {error && failureOf(error).code !== "daemon_unavailable" ? (
          <Empty icon={SearchX} title="These attempts cannot be shown">
            <Message text={sentence(failureOf(error).message)} />
          </Empty>
        ) : (
          <Unknown error={error} />
        )}
      </>
    );
  }
  const { operation, attempts } = comparison;
  const isOpen = !attempts.some(({ result }) => result === "landed");
  const failure = isOpen && operation?.status === "failed" && operation.error;
  return (
    <>
      <PageHeader title={`Attempts at ${comparison.name}`} parent={projectName(best)} />
      <div className="page">
        <div className="comparison">
          <p className="muted">{best.title}</p>
          {failure && <Problem failure={{ ...failure, hint: null }} />}
          <div className="attempts">
            {attempts.map((ranked) => (
              <AttemptCard
                key={ranked.session.id}
                {...ranked}
                rivals={all.filter((one) => one !== ranked.session && !one.archived_at)}
              />
            ))}
          </div>
          <Difference all={all} best={best} />
        </div>
      </div>
    </>
  );
}

function Difference({ all, best }: { all: Session[]; best: Session }) {
  const [chosen, choose] = useState<{ from: string; to: string }>();
  const to = all.find(({ id }) => id === chosen?.to) ?? best;
  const from = chosen ? all.find(({ id }) => id === chosen.from) : all[1];
  const fromId = from?.id ?? "";
  const options = all
    .toSorted((a, b) => (a.attempt?.number ?? 0) - (b.attempt?.number ?? 0))
    .map(({ id, name }) => ({ id, name }));
  // Choosing the attempt that the other side has swaps the two.
  return (
    <section className="stack" aria-label="Difference">
      <div className="pills">
        <h2>Difference</h2>
        <Picker
          label="From"
          showsLabel
          value={fromId}
          options={[{ id: "", name: "The base" }, ...options]}
          onChange={(id) => choose({ from: id, to: id === to.id && from ? from.id : to.id })}
        />
        <Picker
          label="To"
          showsLabel
          value={to.id}
          options={options}
          onChange={(id) => choose({ from: id === fromId ? to.id : fromId, to: id })}
        />
      </div>
      <Changes key={`${fromId} ${to.id}`} session={to} from={from} />
    </section>
  );
}
