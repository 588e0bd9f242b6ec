// Commands about the server itself.

import { mkdir, writeFile } from "node:fs/promises";
import { dirname } from "node:path";
import { commands, Uri, window } from "vscode";
import { log } from "../log";
import type { Target } from "../project";
import { counted, dotted } from "../wording";
import type { Commands, Parts } from "./parts";
import { pick } from "./prompts";

export function serverCommands({ launcher, projects, targets }: Parts): Commands {
  return {
    async restartServer(target?: Target) {
      const started = projects.all().filter(({ phase }) => phase !== "idle");
      const failed = started.filter(({ phase }) => phase === "failed");
      const usual = failed[0] ? failed : started;
      const chosen = target?.project || !usual[0] ? [await targets.project(target)] : usual;
      await Promise.all(chosen.map((project) => project.restart()));
    },

    async showMcpServers(target?: Target) {
      const project = await targets.project(target);
      const { servers, errors } = await project.request("mcp/list", {});
      const choices = [
        ...servers.map(({ name, source, state, problem, tools }) => ({
          label: name,
          description: dotted(state, tools.length > 0 && counted(tools.length, "tool"), source),
          detail: problem,
          value: source,
        })),
        ...errors.map((error) => ({ label: error, value: error.replace(/:.*/s, "") })),
      ];
      const source = await pick("MCP Servers", choices, choices[0] ? undefined : "None is set up");
      await (source === "config"
        ? commands.executeCommand("cadre.openConfig")
        : window.showTextDocument(Uri.joinPath(project.folder.uri, source)));
    },

    addClaudeSdk: () => launcher.addClaudeSdk(),

    showLog: () => log.show(),

    async openConfig() {
      const info = await projects.withScratch((server) => server.request("workspace/describe", {}));
      await mkdir(dirname(info.configFile), { recursive: true });
      await writeFile(info.configFile, "", { flag: "a" });
      await window.showTextDocument(Uri.file(info.configFile));
    },
  };
}
