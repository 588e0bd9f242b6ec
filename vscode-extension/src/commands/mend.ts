// Mending a run's script: it opens in an editor, with a lens that resumes the run with that text.

import {
  CodeLens,
  commands,
  EventEmitter,
  languages,
  Range,
  type TextDocument,
  Uri,
  window,
  workspace,
} from "vscode";
import type { Project, Target } from "../project";
import type { Run } from "../protocol";
import { canMend, inert } from "../wording";
import type { Commands, Parts } from "./parts";
import { given } from "./prompts";
import type { Found } from "./targets";

export function mendCommands({ targets }: Parts): Commands {
  const mending = new WeakMap<TextDocument, Found<Run>>();
  const changed = new EventEmitter<void>();

  languages.registerCodeLensProvider("python", {
    onDidChangeCodeLenses: changed.event,
    provideCodeLenses(document) {
      const run = mending.get(document)?.work;
      if (!run) return [];
      const title = inert(`Resume “${run.name}” with this script`);
      const command = { title, command: "cadre.resumeMended", arguments: [document] };
      return [new CodeLens(new Range(0, 0, 0, 0), command)];
    },
  });

  return {
    async mendScript(target?: Target) {
      const found = await targets.run("Mend Script", target, canMend);
      const document = await scriptOf(found.project, found.work);
      mending.set(document, found);
      changed.fire();
      await window.showTextDocument(document, { preview: false });
    },

    async resumeMended(document: TextDocument) {
      const { project, work } = given(mending.get(document));
      await project.request("workflow/resume", { runId: work.id, script: document.getText() });
      await commands.executeCommand("cadre.agents.focus");
    },
  };
}

/** A saved workflow is mended in its file, so that later runs have the fix too. */
async function scriptOf(project: Project, { id, name }: Run): Promise<TextDocument> {
  const { workflows } = await project.request("workflow/listSaved", {});
  if (workflows.some((saved) => saved.name === name && saved.source === "workspace")) {
    const file = Uri.joinPath(project.folder.uri, ".agents/workflows", `${name}.py`);
    return workspace.openTextDocument(file);
  }
  const { script } = await project.request("workflow/get", { runId: id });
  return workspace.openTextDocument({ language: "python", content: script });
}
