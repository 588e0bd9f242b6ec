// The folders of this window. A folder's server starts by itself only if Cadre has worked there.

import { existsSync } from "node:fs";
import { mkdir } from "node:fs/promises";
import {
  EventEmitter,
  type ExtensionContext,
  Uri,
  type WorkspaceFolder,
  window,
  workspace,
} from "vscode";
import { Failure, report } from "./log";
import { Project } from "./project";
import type { Launch, Launcher } from "./server/launcher";

const DATABASE = ".cadre/state.db";

export class Projects {
  private readonly projects = new Map<string, Project>();
  private readonly changed = new EventEmitter<void>();
  /** Fires for any change to any project. */
  readonly onDidChange = this.changed.event;

  constructor(
    private readonly context: ExtensionContext,
    private readonly launcher: Launcher,
  ) {
    const databases = workspace.createFileSystemWatcher(`**/${DATABASE}`, false, true, true);
    const reconfigure = () => this.reconfigure().catch(report);
    context.subscriptions.push(
      databases,
      databases.onDidCreate(() => this.followFolders()),
      workspace.onDidChangeWorkspaceFolders(() => this.followFolders()),
      workspace.onDidGrantWorkspaceTrust(() => this.followFolders()),
      workspace.onDidChangeConfiguration((e) => e.affectsConfiguration("cadre") && reconfigure()),
      context.secrets.onDidChange(reconfigure),
      workspace.onDidSaveTextDocument(
        ({ fileName }) => fileName.endsWith(".toml") && this.redescribe(),
      ),
      window.onDidChangeWindowState(({ focused }) => focused && this.redescribe()),
    );
    this.followFolders();
  }

  all(): Project[] {
    return [...this.projects.values()];
  }

  /** Those whose servers run, once any that are starting have. */
  async inUse(): Promise<Project[]> {
    const started = this.all().filter(({ phase }) => phase === "starting" || phase === "running");
    await Promise.all(started.map((project) => project.start()));
    return started;
  }

  at(folder: string): Project | undefined {
    return this.projects.get(folder);
  }

  /** The innermost project that holds a file. */
  holding(file: Uri): Project | undefined {
    const inside = ({ folder }: Project) => `${file}/`.startsWith(`${folder.uri}/`);
    return this.all()
      .filter(inside)
      .sort((a, b) => b.folder.uri.path.length - a.folder.uri.path.length)[0];
  }

  /** The demo's folder is not added to the workspace, which would reload the window. */
  addDemo(folder: Uri, launch: Launch): Project {
    return this.add({ uri: folder, name: "Demo", index: 0 }, async () => launch, true);
  }

  async remove(project: Project): Promise<void> {
    this.projects.delete(project.folder.uri.toString());
    await project.stop();
  }

  /** A server outside any folder, which can be restarted without interrupting anyone. */
  async withScratch<T>(use: (project: Project) => Promise<T>): Promise<T> {
    const uri = Uri.file(Uri.joinPath(this.context.globalStorageUri, "scratch").fsPath);
    await mkdir(uri.fsPath, { recursive: true });
    const launch = () => this.launcher.launch();
    const project = new Project({ uri, name: "scratch", index: 0 }, launch, () => {});
    try {
      return await use(project);
    } finally {
      void project.stop();
    }
  }

  async reconfigure(): Promise<void> {
    await Promise.all(this.all().map((project) => project.reconfigure()));
  }

  async stop(): Promise<void> {
    await Promise.all(this.all().map((project) => project.stop()));
  }

  /** The config file may have been edited, here or in another program. */
  private redescribe(): void {
    for (const { state } of this.all()) state?.invalidate("workspace/describe", {});
    this.changed.fire();
  }

  private followFolders(): void {
    const folders = (workspace.workspaceFolders ?? []).filter(({ uri }) => uri.scheme === "file");
    const uris = folders.map(({ uri }) => uri.toString());
    for (const [uri, project] of this.projects) {
      if (!project.isDemo && !uris.includes(uri)) void this.remove(project);
    }
    for (const folder of folders) {
      const project =
        this.at(folder.uri.toString()) ?? this.add(folder, () => this.trustedLaunch());
      const used = existsSync(Uri.joinPath(folder.uri, DATABASE).fsPath);
      if (used && workspace.isTrusted && project.phase === "idle") project.start().catch(report);
    }
    this.changed.fire();
  }

  private add(folder: WorkspaceFolder, launch: () => Promise<Launch>, isDemo = false): Project {
    const project = new Project(folder, launch, () => this.changed.fire(), isDemo);
    this.projects.set(folder.uri.toString(), project);
    return project;
  }

  private async trustedLaunch(): Promise<Launch> {
    if (workspace.isTrusted) return this.launcher.launch();
    throw new Failure("Agents run a folder's code, so Cadre works only in a trusted workspace.", {
      "Manage Workspace Trust": ["workbench.trust.manage"],
    });
  }
}
