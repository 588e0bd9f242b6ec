// The rows of the Agents view: sessions, the runs that they hold, and each run's phases.

import { ThemeIcon } from "vscode";
import type { Project } from "../project";
import type { Allowance, Run, Session } from "../protocol";
import type { State } from "../server/state";
import {
  actionsOn,
  canMend,
  canRetry,
  conditionOf,
  counted,
  doing,
  dollars,
  dotted,
  duration,
  isLive,
  LOOKS,
  lines,
  lookOfRun,
  NEEDS_APPROVAL,
  progressOf,
  spend,
  takesInput,
  tokens,
} from "../wording";
import { iconOf, MOST_IN_A_LIST, type Row } from "./tree";

/** Leaves room in a narrow side bar for what a working agent is doing. */
const LONGEST_LIVE_LABEL = 24;

export function agentRows(project: Project): Row[] {
  const { state } = project;
  return state ? new AgentRows(project, state).roots() : [];
}

class AgentRows {
  constructor(
    private readonly project: Project,
    private readonly state: State,
  ) {}

  /** Looking into a root may cost a request, which those that are folded away are spared. */
  roots(): Row[] {
    return this.state.roots().flatMap((root, at) => {
      const unwrap = at < MOST_IN_A_LIST && this.state.isWrapper(root);
      return unwrap ? this.below(root) : this.session(root);
    });
  }

  private below(parent: Session): Row[] {
    const runs = this.state.runsOf(parent);
    const inRun = runs.reduce((sum, run) => sum + run.counts.started, 0);
    const children = inRun < parent.children ? this.state.childrenOf(parent) : [];
    const own = children.filter((child) => !runs.some(({ id }) => id === child.runId));
    return [...runs.map((run) => this.run(run, parent)), ...this.sessions(own)];
  }

  /** A long list is cut, so there the agents that ended well go last. */
  private sessions(sessions: Session[]): Row[] {
    const rank = (session: Session) => Number(session.stopReason === "completed");
    const long = sessions.length > MOST_IN_A_LIST;
    const ordered = long ? sessions.toSorted((a, b) => rank(a) - rank(b)) : sessions;
    return ordered.map((session) => this.session(session));
  }

  private session(session: Session): Row {
    const { id, label, usage, parentId } = session;
    const asking = this.state.approvals.some((each) => each.sessionId === id && each.waiting);
    const look = asking ? NEEDS_APPROVAL : LOOKS[conditionOf(session)];
    const standing = asking ? look.word : doing(session);
    const hasRows = session.children > 0 || (!parentId && this.state.runsOf(session).length > 0);
    const flags = [...actionsOn(session), takesInput(session) && "message", !parentId && "root"];
    return {
      key: id,
      project: this.project,
      sessionId: id,
      open: "cadre.openConversation",
      expanded: session.status !== "settled",
      children: hasRows ? () => this.below(session) : undefined,
      item: {
        label: isLive(session) ? shortened(label) : label,
        iconPath: iconOf(look),
        description: dotted(standing, elapsed(session, session.wokenAt), spend(usage)),
        contextValue: ["session", ...flags.filter(Boolean)].join(" "),
        tooltip: lines(
          label,
          dotted(look.word, session.status !== "settled" && session.activity, session.error),
          dotted(session.model, session.agent, session.sandbox, parentId && session.provider),
          session.writeScopes.length > 0 && `Writes: ${session.writeScopes.join(", ")}`,
          session.worktree && `Worktree: ${session.worktree}`,
          spend(usage),
          budgetOf(session.budget),
        ),
      },
    };
  }

  private run(run: Run, parent: Session): Row {
    const look = lookOfRun(run);
    const flags = [...actionsOn(run), canRetry(run) && "retry", canMend(run) && "mend"];
    return {
      key: run.id,
      project: this.project,
      runId: run.id,
      open: run.counts.started > 0 ? undefined : "cadre.showRun",
      expanded: run.status !== "settled",
      children: run.counts.started > 0 ? () => this.phases(run, parent) : undefined,
      item: {
        label: run.name,
        iconPath: iconOf(look),
        description: dotted(progressOf(run), elapsed(run, run.createdAt), spend(run.usage)),
        contextValue: ["run", ...flags.filter(Boolean)].join(" "),
        tooltip: lines(run.description, run.warning, run.error, budgetOf(run.budget)),
      },
    };
  }

  private phases(run: Run, parent: Session): Row[] {
    const agents = this.state.childrenOf(parent).filter(({ runId }) => runId === run.id);
    return [...new Set(agents.map(({ phase }) => phase))].flatMap((phase) => {
      const own = agents.filter((agent) => agent.phase === phase);
      if (!phase || run.kind === "ralph") return this.sessions(own);
      const done = own.filter(({ stopReason }) => stopReason === "completed").length;
      return {
        key: `phase ${phase}`,
        project: this.project,
        expanded: done < own.length,
        children: () => this.sessions(own),
        item: {
          label: phase,
          iconPath: new ThemeIcon("layers"),
          description: `${done} of ${counted(own.length, "agent")} done`,
        },
      };
    });
  }
}

function shortened(label: string): string {
  const characters = [...label];
  if (characters.length <= LONGEST_LIVE_LABEL) return label;
  return `${characters
    .slice(0, LONGEST_LIVE_LABEL - 1)
    .join("")
    .trimEnd()}…`;
}

/** Seconds do not tick, since each change to a row closes its tooltip and those of its children. */
function elapsed(work: Session | Run, since: number | undefined): string | undefined {
  if (!since) return undefined;
  if (!isLive(work)) return duration(work.updatedAt - since);
  const seconds = Date.now() / 1000 - since;
  return seconds < 60 ? "<1m" : duration(seconds);
}

function budgetOf(budget: Allowance | undefined): string | undefined {
  if (!budget) return undefined;
  return `Budget: ${dotted(
    budget.tokens !== undefined && `${tokens(budget.spentTokens)} of ${tokens(budget.tokens)}`,
    budget.usd !== undefined && `${dollars(budget.spentUsd)} of ${dollars(budget.usd)}`,
  )}`;
}
