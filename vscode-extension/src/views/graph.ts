// An editor tab with a team's tasks as a graph, which follows them as they change.

import { commands, type Uri, ViewColumn, window } from "vscode";
import type { FromGraph, ToGraph } from "../messages";
import type { Project } from "../project";
import type { Projects } from "../projects";
import type { Session, Team } from "../protocol";
import { loadPage } from "./page";

export function showGraph(extension: Uri, projects: Projects, project: Project, lead: Session) {
  const panel = window.createWebviewPanel("cadre.graph", "Task Graph", ViewColumn.Active);
  loadPage(panel.webview, extension, "graph");
  let drawn: Team | undefined;

  function draw(): void {
    const { state } = project;
    if (state?.deleted.has(lead.id) || !projects.all().includes(project)) {
      panel.dispose();
      return;
    }
    const team = panel.visible ? state?.answer("team/get", { teamId: lead.id }) : undefined;
    if (team && team !== drawn)
      void panel.webview.postMessage({ tasks: team.tasks } satisfies ToGraph);
    drawn = team;
  }

  panel.webview.onDidReceiveMessage((message: FromGraph) => {
    if (message.type === "edit") {
      const target = { project, sessionId: lead.id, taskId: message.taskId };
      void commands.executeCommand("cadre.editTask", target);
    } else {
      drawn = undefined;
      draw();
    }
  });
  const following = projects.onDidChange(draw);
  panel.onDidDispose(() => following.dispose());
}
