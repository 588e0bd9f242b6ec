// Fills dist/ with all that the .vsix carries: the bundles, their licences and the server's wheel.

import { execFileSync, spawnSync } from "node:child_process";
import { copyFileSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { build } from "esbuild";

rmSync("dist", { recursive: true, force: true });

const common = { bundle: true, minify: true, metafile: true, outdir: "dist", logLevel: "warning" };
const bundles = await Promise.all([
  build({ ...common, entryPoints: ["src/extension.ts"], platform: "node", external: ["vscode"] }),
  build({
    ...common,
    entryPoints: ["conversation", "graph"].flatMap((page) => [
      `src/webview/${page}.ts`,
      `src/webview/${page}.css`,
    ]),
    loader: { ".ttf": "file" },
  }),
]);

const inputs = bundles.flatMap(({ metafile }) => Object.keys(metafile.inputs));
const libraries = new Set(
  inputs.flatMap((file) => file.match(/.*node_modules\/(?:@.+?\/)?.+?\//) ?? []),
);
const notices = [...libraries].sort().flatMap((folder) =>
  readdirSync(folder)
    .filter((name) => /^licen[cs]e/i.test(name))
    .map((name) => `${folder}${name}\n\n${readFileSync(folder + name, "utf8")}`),
);
writeFileSync("dist/THIRD-PARTY.txt", notices.join("\n\n"));
copyFileSync("../LICENSE", "dist/LICENSE.txt");

const pipWheel = ["-m", "pip", "wheel", "--quiet", "--no-deps", "--wheel-dir", "dist/wheel", ".."];
const builder = [
  ["uv", "build", "--quiet", "--wheel", "--no-create-gitignore", "--out-dir", "dist/wheel", ".."],
  ["python3", ...pipWheel],
  ["python", ...pipWheel],
].find(([program]) => spawnSync(program, ["--version"]).status === 0);
if (!builder) throw new Error("Building the server's wheel needs uv, or Python 3.11+ with pip.");
execFileSync(builder[0], builder.slice(1), { stdio: "inherit" });
