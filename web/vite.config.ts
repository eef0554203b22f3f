import react from "@vitejs/plugin-react";
import { defaultClientConditions, defineConfig } from "vite";

const daemon = process.env.HOSTLER_URL;

export default defineConfig({
  plugins: [react()],
  // The Markdown parser's browser variant decodes entities through `innerHTML`, which the content
  // security policy forbids. Its worker variant uses a table.
  resolve: { conditions: ["worker", ...defaultClientConditions] },
  build: {
    outDir: "bundle",
    assetsInlineLimit: 0,
    reportCompressedSize: false,
    chunkSizeWarningLimit: 700,
    license: { fileName: "licenses.txt" },
  },
  // The Host header stays that of the page, so the daemon sees requests from its own origin.
  server: { proxy: daemon ? { "/v1": { target: daemon, ws: true } } : {} },
});
