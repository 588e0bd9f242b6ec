// Explorer badges on the files that an agent has claimed.

import { posix } from "node:path";
import { minimatch } from "minimatch";
import { EventEmitter, FileDecoration, type FileDecorationProvider, type Uri } from "vscode";
import type { Project } from "../project";
import type { Projects } from "../projects";
import type { Claim } from "../protocol";

export class Badges implements FileDecorationProvider {
  private readonly changed = new EventEmitter<undefined>();
  readonly onDidChangeFileDecorations = this.changed.event;
  private shown = "";

  constructor(private readonly projects: Projects) {
    projects.onDidChange(() => {
      const claims = JSON.stringify(projects.all().flatMap(claimsIn));
      if (claims !== this.shown) this.changed.fire(undefined);
      this.shown = claims;
    });
  }

  provideFileDecoration(uri: Uri): FileDecoration | undefined {
    const project = this.projects.holding(uri);
    if (!project) return undefined;
    const file = posix.relative(project.folder.uri.path, uri.path);
    const names = claimsIn(project)
      .filter(({ scopes }) => scopes.some((scope) => covers(scope, file)))
      .map(({ label, task }) => (task ? `${label} (${task})` : label));
    return names.length > 0 ? new FileDecoration("◆", `Claimed by ${names.join(", ")}`) : undefined;
  }
}

function claimsIn(project: Project): Claim[] {
  return project.state?.answer("claim/list", {})?.claims ?? [];
}

function covers(scope: string, file: string): boolean {
  const options = { dot: true, noext: true, nonegate: true, nocomment: true };
  return `${file}/`.startsWith(`${scope}/`) || minimatch(file, `${scope}{,/**}`, options);
}
