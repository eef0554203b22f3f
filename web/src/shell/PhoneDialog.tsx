import { useQuery } from "@tanstack/react-query";
import { RotateCw } from "lucide-react";
import { encode } from "uqr";
import { api, data, failureOf } from "../api/client";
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
  const {
    data: link,
    error,
    refetch,
  } = useQuery({
    queryKey: ["sign-in-link"],
    queryFn: async ({ signal }) => {
      const { public_url } = await data(api.GET("/v1/health", { signal }));
      return public_url ? data(api.POST("/v1/sign-in-links", { signal })) : null;
    },
  });
  return (
    <Dialog title="Sign in a phone">
      <div className="dialog-body">
        {error && <Problem failure={failureOf(error)} />}
        {link === null && (
          <Message
            className="muted"
            text="A phone needs an address for this machine. Put Hostler behind a tunnel or a proxy with HTTPS, set `public_url` in `config.toml` to that address, and run `hostler daemon restart`."
          />
        )}
        {link?.public_url && (
          <div className="phone-link">
            <QrCode text={link.public_url} />
            <p className="muted">
              Scan this with the phone's camera. It signs one browser in, with full access, and
              expires {dateTime(link.expires_at)}.
            </p>
            <div className="actions">
              <Button icon={RotateCw} onClick={() => refetch()}>
                New code
              </Button>
              <CopyButton text={link.public_url} label="Copy the link" />
            </div>
          </div>
        )}
      </div>
    </Dialog>
  );
}
