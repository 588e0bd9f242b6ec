// Runs what a server's quick fix or lens offers, in the extension's own views where it has one.

import { commands, Uri, workspace } from "vscode";
import type { Project, Target } from "../project";
import type { Delegation, Merged } from "../protocol";
import type { ServerCommand } from "../server/client";
import type { Commands, Parts } from "./parts";
import { given } from "./prompts";
import { announce } from "./review";
import { startWorkflow } from "./runs";

export function offeredCommands({ projects, targets, conversation }: Parts): Commands {
  return {
    async runServerCommand({ folder, file, command, params }: ServerCommand) {
      const project = given(projects.at(folder));
      if (command === "cadre.workflow.start") {
        // The lens holds the text as it was, and VS Code renews lenses some time after an edit.
        const script = (await workspace.openTextDocument(Uri.parse(file))).getText();
        return startWorkflow(await targets.ready({ project }), { ...params, script });
      }
      if (command === "cadre.subagent.startJob") {
        await targets.ready({ project });
        const { jobId } = await project.request("subagent/startJob", params as Delegation);
        return conversation.open({ project, sessionId: jobId }, false);
      }

      const target = command.startsWith("cadre.review.") && (await targetOf(project, params));
      if (target && command === "cadre.review.revert" && "findingId" in params) {
        // Reverting by session would also take back the work of the agents below the writer.
        const reverted = (await project.execute(command, params)) as Merged;
        if (reverted.paths.length > 0) announce("Reverted", { paths: reverted.paths }, target);
        return;
      }
      const native = target && nativeTwin(command, target);
      return native ? commands.executeCommand(native, target) : project.execute(command, params);
    },
  };
}

function nativeTwin(command: string, { path }: Target): string | undefined {
  return {
    "cadre.review.showDiff": path ? "cadre.openChange" : "cadre.reviewChanges",
    "cadre.review.revert": "cadre.revertChanges",
    "cadre.review.showTranscript": "cadre.openConversation",
  }[command];
}

/** A change that no one agent made has no row in the views, and is left to the server. */
async function targetOf(project: Project, params: object): Promise<Target | undefined> {
  const { findingId, sessionId, path } = params as Partial<Target> & { findingId?: string };
  if (!findingId) return { project, sessionId, path };
  const { findings } = await project.request("finding/list", {});
  const finding = findings.find(({ id }) => id === findingId);
  return finding?.writerId
    ? { project, sessionId: finding.writerId, path: finding.path }
    : undefined;
}
