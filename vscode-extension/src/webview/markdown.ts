// A model's Markdown, with no HTML, no images, and links to web pages only.

import MarkdownIt from "markdown-it";
import { element } from "./dom";

const parser = new MarkdownIt({ html: false, breaks: true }).disable("image");
parser.validateLink = (address) => /^https?:\/\//i.test(address);

export function markdown(text: string): HTMLElement {
  const made = element("div.markdown");
  made.innerHTML = parser.render(text);
  for (const link of made.querySelectorAll("a")) link.title = link.href;
  return made;
}
