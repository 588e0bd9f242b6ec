// The rows of the Changes view: files, by the agent that changed them.

import { posix } from "node:path";
import { ThemeIcon, Uri } from "vscode";
import type { Project } from "../project";
import type { ChangeList } from "../protocol";
import { counted, dotted } from "../wording";
import { MOST_IN_A_LIST, type Row } from "./tree";

export function changeRows(project: Project): Row[] {
  const { state } = project;
  const agents = state?.answer("changes/agents", {})?.agents ?? [];
  return agents.map(({ sessionId, label, files, unapplied }) => ({
    key: sessionId,
    project,
    sessionId,
    item: {
      label,
      description: unapplied ? `${counted(unapplied, "file")} to apply` : counted(files, "file"),
      iconPath: new ThemeIcon(unapplied ? "git-branch" : "hubot"),
      contextValue: unapplied ? "writer unapplied" : "writer applied",
    },
    expanded: agents.length * files < MOST_IN_A_LIST,
    children: () => fileRows(project, sessionId, state?.answer("changes/list", { sessionId })),
  }));
}

function fileRows(project: Project, sessionId: string, list: ChangeList | undefined): Row[] {
  const row = (key: string, path: string, note: string, tooltip: string): Row => ({
    key: `${key} ${path}`,
    project,
    sessionId,
    path,
    open: "cadre.openChange",
    item: {
      resourceUri: Uri.joinPath(project.folder.uri, path),
      iconPath: key === "certain" ? ThemeIcon.File : new ThemeIcon("question"),
      description: dotted(path.includes("/") && posix.dirname(path), note),
      tooltip,
      contextValue: list?.unapplied ? "file unapplied" : "file applied",
    },
  });
  return [
    ...(list?.files ?? []).map(({ path, added, removed }) =>
      row("certain", path, `+${added} −${removed}`, path),
    ),
    ...(list?.uncertain ?? []).map(({ path, candidates }) =>
      row("uncertain", path, "author uncertain", `${path} was changed by ${candidates}`),
    ),
  ];
}
