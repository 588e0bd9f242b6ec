// The conversation's line to the extension.

import type { FromConversation } from "../messages";

/** Unsent text by session id, which outlives the webview. */
type Drafts = Record<string, string>;

export const host = acquireVsCodeApi<Drafts>();

export function tell(message: FromConversation): void {
  host.postMessage(message);
}
