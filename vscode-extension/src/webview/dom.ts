// Builds elements. A string always becomes a text node, so nothing here can become markup.

type Child = Node | string | false | undefined;

/** `element("p.note", "text")` is `<p class="note">text</p>`. */
export function element<Tag extends keyof HTMLElementTagNameMap>(
  name: Tag | `${Tag}.${string}`,
  ...children: Child[]
): HTMLElementTagNameMap[Tag] {
  const [tag, ...classes] = name.split(".");
  const made = document.createElement(tag as Tag);
  made.classList.add(...classes);
  fill(made, ...children);
  return made;
}

export function fill(parent: Element, ...children: Child[]): void {
  parent.replaceChildren(...children.filter((child): child is Node | string => !!child));
}

/** Takes the names that VS Code's own views do, such as `loading~spin`. */
export function icon(name: string, color?: string): HTMLElement {
  const made = element(`span.codicon.codicon-${name.replace("~", ".codicon-modifier-")}`);
  made.ariaHidden = "true";
  if (color) made.style.color = `var(--vscode-${color.replace(".", "-")})`;
  return made;
}

export function button(kind: string, onClick: () => void, ...children: Child[]) {
  const made = element(`button.${kind}`, ...children);
  made.addEventListener("click", onClick);
  return made;
}

/** Its body is built when it is first unfolded. */
export function foldable(kind: string, summary: HTMLElement, body: () => Child[]) {
  const details = element(`details.${kind}`, summary);
  summary.prepend(icon("chevron-right"));
  const build = () => details.append(element("div.body", ...body()));
  details.addEventListener("toggle", build, { once: true });
  return details;
}

/** Draws only if `value` has changed, so that focus and a click under way are not lost. */
export function whenChanged<T>(draw: (value: T) => void): (value: T) => void {
  let drawn: string | undefined;
  return (value) => {
    const text = JSON.stringify([value]);
    if (text !== drawn) draw(value);
    drawn = text;
  };
}
