import { RotateCw } from "lucide-react";
import { encode } from "uqr";
import { api, data } from "../api/client";
import { useQuery } from "../api/useQuery";
import { dateTime } from "../lib/format";
import { Message } from "../text/Message";
import { Button, CopyButton } from "../ui/Button";
import { Dialog } from "../ui/Dialog";
import { Problem } from "../ui/Problem";

function QrCode({ text }: { text: string }) {
  const { data: rows, size } = encode(text, { ecc: "M", border: 4 });
  const modules = rows.flatMap((row, y) => row.map((on, x) => (on ? `M${x} ${y}h1v1h-1z` : "")));
  return (
    <svg className="qr" viewBox={`0 0 ${size} ${size}`} role="img" aria-label="Sign-in QR code">
      <path d={modules.join("")} />
    </svg>
  );
}

export function PhoneDialog() {
  const { value, error, reload } = useQuery("link", async () => {
    const { public_url } = await data(api.GET("/v1/health"));
    return public_url ? data(api.POST("/v1/sign-in-links")) : null;
  });
  return (
    <Dialog title="Sign in a phone">
      <div className="dialog-body">
        {error && <Problem failure={error} />}
        {value === null && (
          <Message
            className="muted"
            text="A phone needs an address for this machine. Put Hostler behind a tunnel or a proxy with HTTPS, set `public_url` in `config.toml` to that address, and run `hostler daemon restart`."
          />
        )}
        {value?.public_url && (
          <div className="phone-link">
            <QrCode text={value.public_url} />
            <p className="muted">
              Scan this with the phone's camera. It signs one browser in, with full access, and
              expires {dateTime(value.expires_at)}.
            </p>
            <div className="actions">
              <Button icon={RotateCw} onClick={reload}>
                New code
              </Button>
              <CopyButton text={value.public_url} label="Copy the link" />
            </div>
          </div>
        )}
      </div>
    </Dialog>
  );
}
