import { ImageOff } from "lucide-react";
import { useState } from "react";
import { PICTURES } from "../composer/attachments";
import { Aside } from "./Aside";

/** Only raster formats are drawn. Any other, such as SVG, can hold a script and is only saved. */
export function Picture({ type, data, alt }: { type: string; data: string; alt: string }) {
  const [isBroken, setBroken] = useState(false);
  const [isWhole, setWhole] = useState(false);
  if (isBroken || !PICTURES.includes(type.toLowerCase())) {
    return (
      <Aside icon={ImageOff}>
        A picture ({type}) that is not shown here.{" "}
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
      <img src={`data:${type};base64,${data}`} alt={alt} onError={() => setBroken(true)} />
    </button>
  );
}
