// What the extension and its webviews say to each other.

import type {
  AnswerApproval,
  Approval,
  EventPage,
  Output,
  PendingInput,
  Session,
  Task,
} from "./protocol";
import type { Action } from "./wording";

/** All that the conversation shows besides the transcript. */
export interface Summary {
  session?: Session;
  parent?: Pick<Session, "id" | "label">;
  approvals: Approval[];
  pending: PendingInput["input"];
}

export type ToConversation =
  | { type: "open"; sessionId?: string; page: EventPage }
  | { type: "earlier"; page: EventPage }
  | { type: "output"; output: Output }
  | { type: "summary"; summary: Summary }
  | { type: "sent"; accepted: boolean }
  | { type: "focus" };

export type FromConversation =
  | { type: "ready" }
  | { type: "earlier"; cursor: string }
  | { type: "send"; text: string; delivery: "steer" | "queue"; messageId: string }
  | { type: "answer"; answer: AnswerApproval }
  | { type: "act"; action: Action }
  | { type: "openSession"; sessionId: string }
  | { type: "openFile"; path: string }
  | { type: "openContent"; address: string };

export type ToGraph = { tasks: Task[] };

export type FromGraph = { type: "ready" } | { type: "edit"; taskId: string };
