// What one server has told us. Things come whole, and are kept by id.

import type { Approval, DidChange, ListSessions, Requests, Run, Session } from "../protocol";
import { Cached } from "./cached";

type Name = keyof Requests;
type Params<N extends Name> = Requests[N]["params"];
type Result<N extends Name> = Requests[N]["result"];
export type Request = <N extends Name>(name: N, params: Params<N>) => Promise<Result<N>>;

const ROOTS = "";

export class State {
  readonly sessions = new Map<string, Session>();
  readonly runs = new Map<string, Run>();
  readonly deleted = new Set<string>();
  approvals: Approval[] = [];
  /** What has been spent since this server started. */
  readonly spent = { inputTokens: 0, cachedTokens: 0, outputTokens: 0, usd: 0 };
  private readonly families = new Map<string, Map<string, Session>>();
  private readonly answers = new Map<string, Cached<unknown>>();
  private loaded = false;

  constructor(
    private readonly request: Request,
    private readonly changed: () => void,
  ) {}

  /** Settled trees wait until someone looks into them. */
  async load(): Promise<void> {
    await this.list({});
    const unsettled = this.roots().filter((root) => root.status !== "settled");
    await Promise.all(unsettled.map((root) => this.list({ parentId: root.id, recursive: true })));
    for (const run of (await this.request("workflow/list", {})).runs) this.runs.set(run.id, run);
    this.approvals = (await this.request("approval/list", {})).approvals;
    this.loaded = true;
  }

  apply(change: DidChange): void {
    for (const session of change.sessions) {
      if (this.loaded && !session.parentId) this.count(session);
      this.keep(session);
      this.invalidate("session/pending", { sessionId: session.id });
    }
    for (const id of change.deletedSessions) this.drop(id);
    for (const run of change.runs) {
      this.runs.set(run.id, run);
      this.invalidate("workflow/get", { runId: run.id });
    }
    for (const id of change.deletedRuns) this.runs.delete(id);
    this.approvals = change.approvals ?? this.approvals;

    const tasks = [...change.tasks, ...change.deletedTasks];
    for (const teamId of [...change.teams, ...tasks.map(({ teamId }) => teamId)]) {
      this.invalidate("team/get", { teamId });
    }
    for (const { id } of change.changedFiles.flatMap((id) => this.lineage(id))) {
      this.invalidate("changes/list", { sessionId: id });
    }
    if (change.changedFiles.length + change.deletedSessions.length > 0) {
      this.invalidate("changes/agents", {});
    }
    if (change.findings) this.invalidate("claim/list", {});
    this.changed();
  }

  /** The last answer to a request that only reads, which is sent again if that is out of date. */
  answer<N extends Name>(name: N, params: Params<N>): Result<N> | undefined {
    return this.cached(JSON.stringify([name, params]), () => this.request(name, params));
  }

  /** Newest first. */
  roots(): Session[] {
    return [...(this.families.get(ROOTS)?.values() ?? [])].sort((a, b) => byAge(b, a));
  }

  /** Oldest first. Those that are not known yet are fetched. */
  childrenOf(parent: Session): Session[] {
    const known = [...(this.families.get(parent.id)?.values() ?? [])];
    if (known.length < parent.children) {
      this.cached(parent.id, () => this.list({ parentId: parent.id }));
    }
    return known.sort(byAge);
  }

  runsOf(parent: Session): Run[] {
    return [...this.runs.values()].filter(({ parentId }) => parentId === parent.id);
  }

  /** Work that is started without a parent gets a root of the same name, which nobody talks to. */
  isWrapper(root: Session): boolean {
    if (root.parentId || root.team || root.stopReason || root.wokenAt) return false;
    const [run, ...others] = this.runsOf(root);
    if (!run) return root.children === 1 && this.childrenOf(root)[0]?.label === root.label;
    if (others.length > 0) return false;
    if (root.children <= run.counts.started) return true;
    // The count leaves out agents that were retried, or belong to an earlier script.
    return this.childrenOf(root).filter(({ runId }) => runId).length >= root.children;
  }

  /** Fetches a session and its ancestors, if they are not known yet. */
  async session(id: string): Promise<Session> {
    const session = this.sessions.get(id) ?? (await this.request("session/get", { sessionId: id }));
    this.keep(session);
    if (session.parentId) await this.session(session.parentId);
    return session;
  }

  /** A session, then its ancestors. */
  lineage(id: string | undefined): Session[] {
    const session = id && this.sessions.get(id);
    return session ? [session, ...this.lineage(session.parentId)] : [];
  }

  working(): number {
    return [...this.sessions.values()].filter(({ status }) => status === "running").length;
  }

  private cached<T>(key: string, fetch: () => Promise<T>): T | undefined {
    const cached = this.answers.get(key) ?? new Cached(fetch, this.changed);
    this.answers.set(key, cached);
    return cached.get() as T | undefined;
  }

  invalidate<N extends Name>(name: N, params: Params<N>): void {
    this.answers.get(JSON.stringify([name, params]))?.invalidate();
  }

  private async list(params: ListSessions): Promise<void> {
    const page = await this.request("session/list", { ...params, limit: 1000 });
    for (const session of page.sessions) this.keep(session);
    if (page.nextCursor) await this.list({ ...params, cursor: page.nextCursor });
  }

  private keep(session: Session): void {
    const parent = session.parentId ?? ROOTS;
    this.sessions.set(session.id, session);
    this.families.set(parent, (this.families.get(parent) ?? new Map()).set(session.id, session));
  }

  private drop(id: string): void {
    for (const child of this.families.get(id)?.keys() ?? []) this.drop(child);
    this.families.get(this.sessions.get(id)?.parentId ?? ROOTS)?.delete(id);
    this.families.delete(id);
    for (const run of this.runs.values()) if (run.parentId === id) this.runs.delete(run.id);
    this.sessions.delete(id);
    this.deleted.add(id);
  }

  private count(root: Session): void {
    const before = this.sessions.get(root.id)?.usage;
    for (const key of ["inputTokens", "cachedTokens", "outputTokens", "usd"] as const) {
      this.spent[key] += Math.max(0, (root.usage[key] ?? 0) - (before?.[key] ?? 0));
    }
  }
}

function byAge(a: Session, b: Session): number {
  return a.createdAt - b.createdAt;
}
