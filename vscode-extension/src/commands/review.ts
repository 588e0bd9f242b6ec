// Commands that show an agent's changes in the diff editor, and revert or apply them.

import { posix } from "node:path";
import { commands, Uri, window } from "vscode";
import { offer } from "../log";
import type { Project, Target } from "../project";
import type { FileTexts, Merged, MergeView } from "../protocol";
import type { Texts } from "../views/texts";
import { counted, lines } from "../wording";
import type { Commands, Parts } from "./parts";
import { confirm } from "./prompts";
import { oneOf } from "./targets";

type Writer = Target & { sessionId: string; label: string };

const MERGES = {
  Revert: { plan: "changes/planRevert", merge: "changes/revert", done: "Reverted" },
  Apply: { plan: "changes/planApply", merge: "changes/apply", done: "Applied" },
} as const;
const BY_HAND = "Merge by Hand";
const MOST_NAMED = 10;

export function reviewCommands({ projects, targets, texts }: Parts): Commands {
  async function findWriter(title: string, target?: Target, unapplied?: boolean): Promise<Writer> {
    if (target?.sessionId) {
      const { work } = await targets.session(title, target);
      return { ...target, sessionId: work.id, label: work.label };
    }
    const choices = [];
    for (const project of await projects.inUse()) {
      for (const agent of (await project.request("changes/agents", {})).agents) {
        if (unapplied !== undefined && unapplied !== !!agent.unapplied) continue;
        const { sessionId, label } = agent;
        const description = counted(agent.files, "file");
        choices.push({ label, description, value: { project, sessionId, label } });
      }
    }
    return oneOf(title, choices, `${title}: no agent has such changes.`);
  }

  /** The file, then its two sides, which are fetched when the editor first shows them. */
  function sides({ project, sessionId }: Writer, path: string): [Uri, Uri, Uri] {
    let fetched: Promise<FileTexts> | undefined;
    const side = (name: "before" | "after") =>
      texts.uri(path, async () => {
        fetched ??= project.request("changes/texts", { sessionId, path });
        return (await fetched)[name] ?? "";
      });
    return [Uri.joinPath(project.folder.uri, path), side("before"), side("after")];
  }

  async function merge(verb: keyof typeof MERGES, target?: Target): Promise<void> {
    const writer = await findWriter(`${verb} Changes`, target, verb === "Apply");
    const { project, sessionId, label, path } = writer;
    const selection = { sessionId, paths: path ? [path] : undefined };
    const { clean, conflicts } = await project.request(MERGES[verb].plan, selection);

    const question = `${verb} the changes of “${label}”?`;
    if (conflicts.length > 0) {
      const others = clean.length > 0 ? [`${verb} the Other Files`] : [];
      const detail = `Someone else has changed the same lines of:\n${listed(conflicts)}`;
      if ((await confirm(question, detail, ...others, BY_HAND)) === BY_HAND) {
        const choices = conflicts.map((value) => ({ label: value, value }));
        const path = await oneOf(BY_HAND, choices, "");
        const view = await project.request("changes/mergeView", { sessionId, path });
        return openMerge(texts, project, path, view, label);
      }
    } else if (clean.length > 1) {
      const reach = "This includes the agents below it. Other edits are kept.";
      await confirm(question, `${reach}\n${listed(clean)}`, verb);
    }

    const cleanOnly = conflicts.length > 0;
    const merged = await project.request(MERGES[verb].merge, { ...selection, cleanOnly });
    announce(MERGES[verb].done, merged, verb === "Revert" ? { project, sessionId } : undefined);
  }

  return {
    async openChange(target: Target & { path: string }) {
      const writer = await findWriter("Open Changes", target);
      const [, before, after] = sides(writer, target.path);
      const title = `${posix.basename(target.path)} (${writer.label})`;
      await commands.executeCommand("vscode.diff", before, after, title);
    },

    openFile: ({ project, path }: Target & { path: string }) =>
      commands.executeCommand("vscode.open", Uri.joinPath(project.folder.uri, path)),

    async reviewChanges(target?: Target) {
      const writer = await findWriter("Review Changes", target);
      const { project, sessionId, label } = writer;
      const { files } = await project.request("changes/list", { sessionId });
      if (files.length === 0) {
        return void offer(window.showInformationMessage, `“${label}” has changed nothing so far.`);
      }
      const diffs = files.map(({ path }) => sides(writer, path));
      await commands.executeCommand("vscode.changes", `Changes of ${label}`, diffs);
    },

    revertChanges: (target?: Target) => merge("Revert", target),
    applyChanges: (target?: Target) => merge("Apply", target),

    async undoRevert(target?: Target) {
      const { project, work } = await targets.session("Undo Revert", target);
      announce("Brought back", await project.request("changes/undoRevert", { sessionId: work.id }));
    },

    async discardChanges(target?: Target) {
      const { project, sessionId, label, path } = await findWriter("Discard Changes", target, true);
      const question = `Discard the changes of “${label}”${path ? ` to ${path}` : ""}?`;
      await confirm(question, "They exist only in its worktree.", "Discard");
      await project.request("changes/discard", { sessionId, paths: path ? [path] : undefined });
    },
  };
}

/** The merge editor has no public command. This is the one that VS Code's Git extension uses. */
async function openMerge(
  texts: Texts,
  project: Project,
  path: string,
  view: MergeView,
  label: string,
) {
  const side = (name: "base" | "current" | "incoming") => texts.uri(path, () => view[name]);
  await commands.executeCommand("_open.mergeEditor", {
    base: side("base"),
    input1: {
      uri: side("incoming"),
      title: view.unapplied ? "Applied" : "Reverted",
      detail: label,
    },
    input2: { uri: side("current"), title: "Current" },
    output: Uri.joinPath(project.folder.uri, path),
  });
}

export function announce(done: string, { paths, skipped = [] }: Merged, undoable?: Target): void {
  const what = paths.length === 1 ? paths[0] : counted(paths.length, "file");
  const left = skipped.slice(0, MOST_NAMED).map(({ path, reason }) => ` Not ${path}: ${reason}`);
  void offer(
    skipped.length > 0 ? window.showWarningMessage : window.showInformationMessage,
    `${done} ${what}.${left.join("")}`,
    undoable && paths.length > 0 ? { Undo: ["cadre.undoRevert", undoable] } : {},
  );
}

function listed(paths: string[]): string {
  const more = paths.length - MOST_NAMED;
  return lines(...paths.slice(0, MOST_NAMED), more > 0 && `and ${more} more`);
}
