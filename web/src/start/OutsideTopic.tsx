import { ShieldQuestion } from "lucide-react";
import type { Failure } from "../api/types";
import { capitalised, revealed } from "../lib/format";
import { ForgeText } from "../remotes/ForgeText";
import { Button } from "../ui/Button";

const bringIntoView = (box: HTMLElement | null) => void box?.scrollIntoView({ block: "nearest" });

/** Shows an issue or a pull request from someone without write access, for a person to accept. */
export function OutsideTopic({ refusal, onAccept }: { refusal: Failure; onAccept(): unknown }) {
  const [reason = "", ...quoted] = refusal.message.split("\n");
  return (
    <div ref={bringIntoView} className="callout is-warning" role="alert">
      <ShieldQuestion />
      <div className="callout-text">
        <span>{revealed(capitalised(reason))}</span>
        <ForgeText text={quoted.map((line) => line.replace(/^> ?/, "")).join("\n")} />
        <div className="actions">
          <Button onClick={onAccept}>Accept and continue</Button>
        </div>
      </div>
    </div>
  );
}
