// A tree view drawn from the current state. Only the rows that changed are sent to the window.

import {
  commands,
  type Disposable,
  EventEmitter,
  ThemeColor,
  ThemeIcon,
  type TreeDataProvider,
  type TreeItem,
  TreeItemCollapsibleState,
  type TreeView,
  window,
} from "vscode";
import type { Project, Target } from "../project";
import type { Projects } from "../projects";
import type { Look } from "../wording";

/** A row is also the argument of the commands in its menus. */
export interface Row extends Target {
  /** Unique among its siblings. */
  key: string;
  item: Omit<TreeItem, "id" | "collapsibleState" | "command">;
  /** The command for a click or Enter. */
  open?: string;
  children?: () => Row[];
  expanded?: boolean;
}

interface Node extends Row {
  id: string;
  shown?: Node[];
}

export const MOST_IN_A_LIST = 100;
const PAUSE_MS = 200;

export class Tree implements TreeDataProvider<Node>, Disposable {
  readonly view: TreeView<Node>;
  private readonly changed = new EventEmitter<Node[] | undefined>();
  readonly onDidChangeTreeData = this.changed.event;
  private readonly top: Pick<Node, "id" | "shown" | "children">;
  private readonly openers = new Map<string, Disposable>();
  private readonly unfolded = new Set<string>();
  private timer?: NodeJS.Timeout;

  constructor(id: string, projects: Projects, rowsOf: (project: Project) => Row[]) {
    this.top = { id: "", children: () => byProject(projects, rowsOf) };
    this.view = window.createTreeView<Node>(id, { treeDataProvider: this, showCollapseAll: true });
    this.view.onDidChangeVisibility(() => this.refresh());
    projects.onDidChange(() => this.refresh());
  }

  refresh(): void {
    this.timer ??= setTimeout(() => {
      this.timer = undefined;
      const stale = this.view.visible ? this.compare(this.top) : [];
      if (!stale || stale.length > 0) this.changed.fire(stale);
    }, PAUSE_MS);
  }

  getChildren(parent = this.top): Node[] {
    const rows = folded(parent.children?.() ?? []);
    parent.shown = rows.map((row) => ({ ...row, id: this.idOf(parent, row) }));
    return parent.shown;
  }

  getTreeItem(node: Node): TreeItem {
    const { None, Collapsed, Expanded } = TreeItemCollapsibleState;
    const { label, description } = node.item;
    return {
      ...node.item,
      id: node.id,
      accessibilityInformation: { label: `${label ?? node.path}, ${description ?? ""}` },
      collapsibleState: !node.children ? None : node.expanded ? Expanded : Collapsed,
      command: node.open ? { command: this.opener(node, node.open), title: "Open" } : undefined,
    };
  }

  dispose(): void {
    clearTimeout(this.timer);
    this.view.dispose();
    for (const opener of this.openers.values()) opener.dispose();
  }

  /** A command of its own, since VS Code forgets arguments while it redraws, and loses the click. */
  private opener({ id, project, sessionId, runId, path }: Node, command: string): string {
    const name = `_${command} ${project.id}${id}`;
    const open = () => commands.executeCommand(command, { project, sessionId, runId, path });
    if (!this.openers.has(name)) this.openers.set(name, commands.registerCommand(name, open));
    return name;
  }

  /** VS Code heeds `expanded` only for a new id, so a row gets one when it can or should unfold. */
  private idOf(parent: { id: string }, row: Row): string {
    const id = `${parent.id}/${row.key}`;
    if (!row.children) return id;
    if (row.expanded) this.unfolded.add(id);
    return id + (this.unfolded.has(id) ? "-" : "+");
  }

  /** The rows below this one to draw again, or `undefined` if its list itself has changed. */
  private compare(parent: typeof this.top): Node[] | undefined {
    const { shown, children } = parent;
    if (!shown) return [];
    const rows = folded(children?.() ?? []);
    const moved = rows.some((row, at) => this.idOf(parent, row) !== shown[at]?.id);
    if (moved || rows.length !== shown.length) return;

    return shown.flatMap((node, at) => {
      const before = JSON.stringify(node.item);
      Object.assign(node, rows[at]);
      return (before === JSON.stringify(node.item) && this.compare(node)) || [node];
    });
  }
}

export function iconOf({ icon, color }: Pick<Look, "icon" | "color">): ThemeIcon {
  return new ThemeIcon(icon, color ? new ThemeColor(color) : undefined);
}

/** A change to a row sends all its children again, so long lists are cut. */
function folded(rows: Row[]): Row[] {
  const rest = rows.slice(MOST_IN_A_LIST);
  if (!rest[0]) return rows;
  const item = {
    label: `${rest.length.toLocaleString("en")} more`,
    iconPath: new ThemeIcon("more"),
  };
  const more = { key: "more", project: rest[0].project, item, children: () => rest };
  return [...rows.slice(0, MOST_IN_A_LIST), more];
}

function byProject(projects: Projects, rowsOf: (project: Project) => Row[]): Row[] {
  const all = projects.all();
  if (all.length === 1 && !all[0]?.isDemo) return all.flatMap(rowsOf);
  return all.flatMap((project) => {
    const rows = rowsOf(project);
    const item = {
      label: project.folder.name,
      description: project.isDemo ? "scripted model" : undefined,
      iconPath: new ThemeIcon(project.isDemo ? "beaker" : "root-folder"),
      contextValue: project.isDemo ? "demo" : "folder",
    };
    const key = project.folder.uri.toString();
    return rows.length > 0 ? [{ key, project, item, children: () => rows, expanded: true }] : [];
  });
}
