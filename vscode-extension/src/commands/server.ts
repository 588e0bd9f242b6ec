// Commands about the server itself.

import { mkdir, writeFile } from "node:fs/promises";
import { dirname } from "node:path";
import { Uri, window } from "vscode";
import { log } from "../log";
import type { Target } from "../project";
import type { Commands, Parts } from "./parts";

export function serverCommands({ projects, targets }: Parts): Commands {
  return {
    async restartServer(target?: Target) {
      const started = projects.all().filter(({ phase }) => phase !== "idle");
      const chosen = target?.project || !started[0] ? [await targets.project(target)] : started;
      await Promise.all(chosen.map((project) => project.restart()));
    },

    showLog: () => log.show(),

    async openConfig() {
      const info = await projects.withScratch((server) => server.request("workspace/describe", {}));
      await mkdir(dirname(info.configFile), { recursive: true });
      await writeFile(info.configFile, "", { flag: "a" });
      await window.showTextDocument(Uri.file(info.configFile));
    },
  };
}
