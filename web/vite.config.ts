import { appendFileSync, readFileSync } from "node:fs";
import { join } from "node:path";
import react from "@vitejs/plugin-react";
import { defaultClientConditions, defineConfig, type Plugin } from "vite";

const daemon = process.env.HOSTLER_URL;

/** Vite lists the licences of scripts only. */
const fontLicences: Plugin = {
  name: "font-licences",
  writeBundle({ dir = "bundle" }) {
    const { dependencies } = JSON.parse(readFileSync("package.json", "utf8"));
    for (const font of Object.keys(dependencies).filter((name) => name.startsWith("@fontsource"))) {
      const licence = readFileSync(join("node_modules", font, "LICENSE"), "utf8");
      appendFileSync(join(dir, "licenses.txt"), `\n## ${font} (OFL-1.1)\n\n${licence}`);
    }
  },
};

export default defineConfig({
  plugins: [react(), fontLicences],
  // The Markdown parser's browser variant decodes entities through `innerHTML`, which the content
  // security policy forbids. Its worker variant uses a table.
  resolve: { conditions: ["worker", ...defaultClientConditions] },
  build: {
    outDir: "bundle",
    assetsInlineLimit: 0,
    reportCompressedSize: false,
    chunkSizeWarningLimit: 700,
    rollupOptions: {
      input: { index: "index.html", worker: "src/worker/worker.ts" },
      // A service worker has to keep its address, and reaches only the paths below that.
      output: {
        entryFileNames: ({ name }) => (name === "worker" ? "worker.js" : "assets/[name]-[hash].js"),
      },
    },
    license: { fileName: "licenses.txt" },
  },
  // The Host header stays that of the page, so the daemon sees requests from its own origin.
  server: { proxy: daemon ? { "/v1": { target: daemon, ws: true } } : {} },
});
