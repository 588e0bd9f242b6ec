// The status bar item, the badge on the view, and which welcome text shows.

import {
  commands,
  type Disposable,
  StatusBarAlignment,
  ThemeColor,
  type TreeView,
  window,
} from "vscode";
import type { Projects } from "../projects";
import { counted, dollars, dotted, lines, spend, tokens } from "../wording";

export function showStatus(projects: Projects, view: Pick<TreeView<unknown>, "badge">): Disposable {
  const item = window.createStatusBarItem("cadre", StatusBarAlignment.Left, -10);
  item.name = "Cadre";
  const context = new Map<string, unknown>();

  function setContext(key: string, value: unknown): void {
    if (context.get(key) !== value) void commands.executeCommand("setContext", key, value);
    context.set(key, value);
  }

  function update(): void {
    const states = projects.all().flatMap(({ state }) => state ?? []);
    const sum = (of: (state: (typeof states)[0]) => number) =>
      states.reduce((total, state) => total + of(state), 0);
    const working = sum((state) => state.working());
    const approvals = sum((state) => state.approvals.filter(({ waiting }) => waiting).length);
    const usage = {
      inputTokens: sum(({ spent }) => spent.inputTokens),
      cachedTokens: sum(({ spent }) => spent.cachedTokens),
      outputTokens: sum(({ spent }) => spent.outputTokens),
      usd: sum(({ spent }) => spent.usd),
    };
    const total = usage.inputTokens + usage.outputTokens;
    const stage = stageOf(projects);

    const words = dotted(
      working > 0 && `${working} working`,
      approvals > 0 && counted(approvals, "approval"),
      usage.usd > 0 ? dollars(usage.usd) : total > 0 && tokens(total),
    );
    const icon = stage === "failed" ? "error" : approvals > 0 ? "shield" : "type-hierarchy-sub";
    item.text = `$(${icon}) ${words ? `Cadre: ${words}` : "Cadre"}`;
    item.tooltip = lines(
      stage === "failed" ? "The server is not running." : `${counted(working, "agent")} at work`,
      total > 0 && `${spend(usage)} since the server started`,
    );
    item.command = approvals > 0 ? "cadre.showApproval" : "cadre.agents.focus";
    item.backgroundColor =
      approvals > 0 ? new ThemeColor("statusBarItem.warningBackground") : undefined;
    view.badge = working ? { value: working, tooltip: `${working} working` } : undefined;

    setContext("cadre.stage", stage);
    setContext(
      "cadre.inDemo",
      projects.all().some(({ isDemo }) => isDemo),
    );
  }

  update();
  item.show();
  projects.onDidChange(update);
  return item;
}

function stageOf(projects: Projects) {
  const all = projects.all();
  if (all.some(({ phase }) => phase === "failed")) return "failed";
  if (all.some(({ phase }) => phase === "starting")) return "starting";
  const own = all.find(({ state, isDemo }) => state && !isDemo);
  const info = own?.state?.answer("workspace/describe", {});
  return !info ? "starting" : info.model ? "ready" : "needsModel";
}
