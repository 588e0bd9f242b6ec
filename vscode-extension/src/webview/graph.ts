// The task graph: a card for each task, and an arrow from each blocker to what waits for it.

import { Graph, layout } from "@dagrejs/dagre";
import type { FromGraph, ToGraph } from "../messages";
import type { Task } from "../protocol";
import { dotted, lines, lookOfTask } from "../wording";
import { button, element, fill, icon, whenChanged } from "./dom";

const CARD = { width: 200, height: 72 };

type Point = { x: number; y: number };

const host = acquireVsCodeApi();
const tell = (message: FromGraph) => host.postMessage(message);
const canvas = element("div.canvas");

const draw = whenChanged((tasks: Task[]) => {
  if (tasks.length === 0) return fill(canvas, element("p", "This team has no tasks yet."));

  const graph = new Graph().setGraph({ nodesep: 20, ranksep: 44, marginx: 20, marginy: 20 });
  for (const task of tasks) graph.setNode(task.id, { ...CARD });
  for (const task of tasks) for (const id of task.blockedBy) graph.setEdge(id, task.id, {});
  layout(graph);

  const picture = shape("svg", { width: graph.graph().width, height: graph.graph().height });
  picture.append(...graph.edges().flatMap((edge) => arrow(graph.edge(edge).points)));
  const focused = document.activeElement?.id;
  fill(canvas, picture, ...tasks.map((task) => card(task, graph.node(task.id))));
  if (focused) document.getElementById(focused)?.focus();
});

function card(task: Task, { x, y }: Point): HTMLElement {
  const look = lookOfTask(task);
  const made = button(
    `card.${task.status}`,
    () => tell({ type: "edit", taskId: task.id }),
    icon(look.icon, look.color),
    element("span.subject", task.subject),
    element("span.facts", dotted(task.owner, look.word, task.id)),
  );
  Object.assign(made.style, {
    left: `${x - CARD.width / 2}px`,
    top: `${y - CARD.height / 2}px`,
    width: `${CARD.width}px`,
    height: `${CARD.height}px`,
  });
  return Object.assign(made, { id: task.id, title: lines(task.subject, ...task.warnings) });
}

function arrow(points: Point[]): SVGElement[] {
  const [from, to] = points.slice(-2) as [Point, Point];
  const degrees = (Math.atan2(to.y - from.y, to.x - from.x) * 180) / Math.PI;
  const transform = `translate(${to.x} ${to.y}) rotate(${degrees})`;
  return [
    shape("polyline", { points: points.map(({ x, y }) => `${x},${y}`).join(" ") }),
    shape("path", { d: "M0 0L-8 -4v8z", transform }),
  ];
}

function shape(name: string, attributes: Record<string, unknown>): SVGElement {
  const made = document.createElementNS("http://www.w3.org/2000/svg", name);
  for (const [key, value] of Object.entries(attributes)) made.setAttribute(key, String(value));
  return made;
}

document.body.append(canvas);
addEventListener("message", ({ data }: MessageEvent<ToGraph>) => draw(data.tasks));
tell({ type: "ready" });
