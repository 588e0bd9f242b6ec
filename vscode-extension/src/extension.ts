// Wires the views and commands to the projects. Activating starts no server by itself.

import { commands, Disposable, type ExtensionContext, window, workspace } from "vscode";
import { delegateCommands } from "./commands/delegate";
import { demoCommands } from "./commands/demo";
import { mendCommands } from "./commands/mend";
import { modelCommands } from "./commands/model";
import { offeredCommands } from "./commands/offered";
import type { Parts } from "./commands/parts";
import { reviewCommands } from "./commands/review";
import { runCommands } from "./commands/runs";
import { serverCommands } from "./commands/server";
import { sessionCommands } from "./commands/sessions";
import { Targets } from "./commands/targets";
import { teamCommands } from "./commands/teams";
import { log, report } from "./log";
import { Projects } from "./projects";
import { Launcher } from "./server/launcher";
import { agentRows } from "./views/agents";
import { raiseAlerts } from "./views/alerts";
import { Badges } from "./views/badges";
import { changeRows } from "./views/changes";
import { Conversation } from "./views/conversation";
import { showStatus } from "./views/status";
import { taskRows } from "./views/tasks";
import { Texts } from "./views/texts";
import { Tree } from "./views/tree";

const COMMANDS = [
  delegateCommands,
  demoCommands,
  mendCommands,
  modelCommands,
  offeredCommands,
  reviewCommands,
  runCommands,
  serverCommands,
  sessionCommands,
  teamCommands,
];

const CLOCK_MS = 5000;

let active: Projects | undefined;

export function activate(context: ExtensionContext): void {
  const extension = context.extensionUri;
  const launcher = new Launcher(context);
  const projects = new Projects(context, launcher);
  const targets = new Targets(projects);
  const texts = new Texts();
  const conversation = new Conversation(extension, projects, texts, (at) => targets.ready(at));
  const agents = new Tree("cadre.agents", projects, agentRows);
  active = projects;

  function startForView(): void {
    const [first] = projects.all();
    const wanted = agents.view.visible && workspace.isTrusted && first?.phase === "idle";
    if (wanted) first.start().catch(report);
  }

  const clock = setInterval(() => agents.view.visible && agents.refresh(), CLOCK_MS);
  context.subscriptions.push(
    log,
    texts,
    agents,
    new Tree("cadre.tasks", projects, taskRows),
    new Tree("cadre.changes", projects, changeRows),
    new Disposable(() => clearInterval(clock)),
    agents.view.onDidChangeVisibility(startForView),
    workspace.onDidGrantWorkspaceTrust(startForView),
    showStatus(projects, agents.view),
    window.registerFileDecorationProvider(new Badges(projects)),
    window.registerWebviewViewProvider("cadre.conversation", conversation, {
      webviewOptions: { retainContextWhenHidden: true },
    }),
    ...register({ extension, launcher, projects, targets, conversation, texts }),
  );
  raiseAlerts(projects, conversation);
  startForView();
}

export async function deactivate(): Promise<void> {
  await active?.stop();
}

function register(parts: Parts): Disposable[] {
  return COMMANDS.flatMap((group) => Object.entries(group(parts))).map(([name, run]) =>
    commands.registerCommand(`cadre.${name}`, async (...args) => {
      try {
        return await run(...(args as never[]));
      } catch (error) {
        return report(error);
      }
    }),
  );
}
