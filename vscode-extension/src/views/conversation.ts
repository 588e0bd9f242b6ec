// The extension's side of the Conversation view: it follows one session for the webview.

import { resolve } from "node:path";
import { commands, Uri, type WebviewView, type WebviewViewProvider, window } from "vscode";
import { report } from "../log";
import type { FromConversation, Summary, ToConversation } from "../messages";
import type { Project, Target } from "../project";
import type { Projects } from "../projects";
import type { Approval, Output } from "../protocol";
import type { State } from "../server/state";
import { loadPage } from "./page";
import type { Texts } from "./texts";

const PAGE = 100;

/** A target without a session is a new chat, which is created by its first message. */
export class Conversation implements WebviewViewProvider {
  target?: Target;
  private view?: WebviewView;
  private ready = false;
  private wantsFocus = false;
  private summary?: string;
  private following?: { state: State; dispose(): void };

  constructor(
    private readonly extension: Uri,
    private readonly projects: Projects,
    private readonly texts: Texts,
    private readonly readyProject: (target?: Target) => Promise<Project>,
  ) {
    projects.onDidChange(() => this.update());
  }

  resolveWebviewView(view: WebviewView): void {
    this.view = view;
    loadPage(view.webview, this.extension, "conversation");
    view.webview.onDidReceiveMessage((message) => this.receive(message).catch(report));
    view.onDidDispose(() => {
      this.view = undefined;
      this.ready = false;
    });
  }

  async open({ project, sessionId }: Target, focus: boolean): Promise<void> {
    if (sessionId) await (await project.start()).session(sessionId);
    this.target = { project, sessionId };
    this.wantsFocus = focus;
    if (this.view) this.view.show(!focus);
    else await commands.executeCommand("cadre.conversation.focus", { preserveFocus: !focus });
    await this.follow();
  }

  shows(approval: Approval): boolean {
    return !!this.view?.visible && this.approvals().includes(approval);
  }

  /** Watches first and reads second, so nothing falls between. The webview drops repeats. */
  private async follow(): Promise<void> {
    this.following?.dispose();
    this.following = undefined;
    if (!this.ready) return;
    const { project, sessionId } = this.target ?? {};
    const state = project?.state;
    if (!project || !sessionId) return this.begin({ type: "open", page: { events: [] } });
    if (!state) return;

    let early: Output[] | undefined = [];
    const listener = project.onOutput((output) => {
      if (output.sessionId !== sessionId) return;
      if (early) early.push(output);
      else this.post({ type: "output", output });
    });
    const dispose = () => {
      listener.dispose();
      if (project.state === state) project.request("session/unwatch", { sessionId }).catch(report);
    };
    const following = { state, dispose };
    this.following = following;

    const [, page] = await Promise.all([
      project.request("session/watch", { sessionId }),
      project.request("session/events", { sessionId, backwards: true, limit: PAGE }),
      state.session(sessionId),
    ]).catch((error) => {
      // Input now goes to this session, so the last one must not stay on show.
      if (this.following === following)
        this.begin({ type: "open", sessionId, page: { events: [] } });
      early = undefined;
      throw error;
    });
    if (this.following !== following) return;
    this.begin({ type: "open", sessionId, page });
    for (const output of early) this.post({ type: "output", output });
    early = undefined;
  }

  private begin(opening: ToConversation): void {
    this.post(opening);
    this.summary = undefined;
    this.summarise();
    if (this.wantsFocus) this.post({ type: "focus" });
    this.wantsFocus = false;
  }

  private update(): void {
    if (!this.target) return;
    const { project, sessionId } = this.target;
    const { state } = project;
    const removed = !this.projects.all().includes(project);
    if (removed || (sessionId && state?.deleted.has(sessionId))) {
      this.target = undefined;
      this.follow().catch(report);
    } else if (sessionId && state && state !== this.following?.state) {
      this.follow().catch(report);
    } else {
      this.summarise();
    }
  }

  private summarise(): void {
    const state = this.target?.project.state;
    const [session, parent] = state?.lineage(this.target?.sessionId) ?? [];
    const pending = session?.pending && state?.answer("session/pending", { sessionId: session.id });
    const summary: Summary = {
      session,
      parent:
        parent && !state?.isWrapper(parent) ? { id: parent.id, label: parent.label } : undefined,
      approvals: this.approvals(),
      pending: pending ? pending.input : [],
    };
    const text = JSON.stringify(summary);
    if (text !== this.summary) this.post({ type: "summary", summary });
    this.summary = text;
  }

  /** Those of the session that is open, and of the agents below it. */
  private approvals(): Approval[] {
    const state = this.target?.project.state;
    return (state?.approvals ?? []).filter(({ sessionId }) =>
      state?.lineage(sessionId).some(({ id }) => id === this.target?.sessionId),
    );
  }

  private async receive(message: FromConversation): Promise<unknown> {
    if (message.type === "ready") {
      this.ready = true;
      return this.follow();
    }
    if (message.type === "send") return this.send(message);

    const { target, following } = this;
    if (!target?.sessionId) return;
    const { project, sessionId } = target;
    switch (message.type) {
      case "earlier": {
        const params = { sessionId, cursor: message.cursor, backwards: true, limit: PAGE };
        const page = await project.request("session/events", params);
        return following === this.following && this.post({ type: "earlier", page });
      }
      case "answer":
        return project.request("approval/answer", message.answer);
      case "act":
        return commands.executeCommand(`cadre.${message.action}`, target);
      case "openSession":
        return this.open({ project, sessionId: message.sessionId }, false);
      case "openFile": {
        const folder =
          project.state?.sessions.get(sessionId)?.worktree ?? project.folder.uri.fsPath;
        return window.showTextDocument(Uri.file(resolve(folder, message.path)));
      }
      case "openContent": {
        const { text } = await project.request("content/get", { address: message.address });
        return window.showTextDocument(this.texts.uri("Whole result.txt", () => text));
      }
    }
  }

  /** The webview keeps the text until the server has it on disk. */
  private async send({ text, delivery, messageId }: FromConversation & { type: "send" }) {
    let accepted = false;
    try {
      const { target } = this;
      const project = target?.sessionId ? target.project : await this.readyProject(target);
      const sessionId = target?.sessionId ?? (await project.request("session/create", {})).id;
      if (!target?.sessionId) await this.open({ project, sessionId }, true);
      await project.request("session/send", { sessionId, text, delivery, messageId });
      accepted = true;
    } finally {
      this.post({ type: "sent", accepted });
    }
  }

  private post(message: ToConversation): void {
    if (this.ready) void this.view?.webview.postMessage(message);
  }
}
