import { ImageOff } from "lucide-react";
import { useState } from "react";
import type { EventOf } from "../api/types";
import { PICTURES } from "../composer/attachments";
import { Aside } from "./Aside";

/** Only raster formats are drawn. Any other, such as SVG, can hold a script and is only saved. */
export function Picture({ event: { mime_type, data } }: { event: EventOf<"image"> }) {
  const [isBroken, setBroken] = useState(false);
  const [isWhole, setWhole] = useState(false);
  if (isBroken || !PICTURES.includes(mime_type.toLowerCase())) {
    return (
      <Aside icon={ImageOff}>
        A picture ({mime_type}) that is not shown here.{" "}
        <a href={`data:application/octet-stream;base64,${data}`} download="picture">
          Save it
        </a>
      </Aside>
    );
  }
  return (
    <button
      type="button"
      className="picture"
      aria-expanded={isWhole}
      onClick={() => setWhole(!isWhole)}
    >
      <img
        src={`data:${mime_type};base64,${data}`}
        alt="Sent by the agent"
        onError={() => setBroken(true)}
      />
    </button>
  );
}
