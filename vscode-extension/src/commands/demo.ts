// The demo: a scripted team in a temporary sample project, beside the user's own folders.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { commands, Uri, window } from "vscode";
import { Failure, log } from "../log";
import type { Commands, Parts } from "./parts";

interface Stage {
  folder: string;
  config: object;
  prompt: string;
  team: boolean;
}

export function demoCommands({ launcher, projects, conversation }: Parts): Commands {
  let end: (() => Promise<void>) | undefined;

  async function endDemo(): Promise<void> {
    const ending = end;
    end = undefined;
    await ending?.();
  }

  async function play(): Promise<void> {
    await endDemo();
    const program = await launcher.program();
    const { stage, close } = await serve(program);

    // The user's own config, keys and approvals play no part.
    const home = await mkdtemp(join(tmpdir(), "cadre-demo-config-"));
    const environment = { CADRE_CONFIG: join(home, "config.toml"), XDG_DATA_HOME: home };
    await writeFile(environment.CADRE_CONFIG, "");
    const project = projects.addDemo(Uri.file(stage.folder), {
      program,
      environment,
      config: stage.config,
    });
    end = async () => {
      await projects.remove(project);
      close();
      await rm(home, { recursive: true, force: true });
    };

    const { id: sessionId } = await project.request("session/create", { team: stage.team });
    await commands.executeCommand("cadre.agents.focus");
    await conversation.open({ project, sessionId }, false);
    await project.request("session/send", { sessionId, text: stage.prompt });
  }

  let starting: Thenable<void> | undefined;
  return {
    async tryDemo() {
      starting ??= window.withProgress({ location: { viewId: "cadre.agents" } }, () =>
        play().finally(() => {
          starting = undefined;
        }),
      );
      await starting;
    },
    endDemo,
  };
}

/** The process serves its scripted model until its input closes, then removes the project. */
async function serve(program: string): Promise<{ stage: Stage; close(): void }> {
  const child = spawn(program, ["demo", "--serve"], { cwd: tmpdir() });
  createInterface(child.stderr).on("line", (line) => log.info(line));
  const [line] = await Promise.race([
    once(createInterface(child.stdout), "line"),
    once(child, "close").then(() => []),
  ]);
  if (!line) throw new Failure("The demo did not start.", { "Show Log": ["cadre.showLog"] });
  return { stage: JSON.parse(line), close: () => child.stdin.end() };
}
