// Inside subgraphs, a node's id in a prompt is its path, such as "12:3". Copies of a subgraph share
// their inner nodes, so only the path tells them apart.
import { app } from "../../../scripts/app.js";
import { activeTab } from "../tabs.js";

export const rootGraph = () => app.rootGraph ?? app.graph;

/** Every node of the workflow, with its id in a prompt. */
export function* allNodes(graph = rootGraph(), prefix = "") {
  for (const node of graph.nodes) {
    yield [`${prefix}${node.id}`, node];
    if (node.subgraph) yield* allNodes(node.subgraph, `${prefix}${node.id}:`);
  }
}

/** The nodes on a path, outermost first, or nothing if the workflow has no such path. */
export function nodesOn(id) {
  const nodes = [];
  for (const step of String(id).split(":")) {
    const node = (nodes.length ? nodes.at(-1).subgraph : rootGraph())?.getNodeById(step);
    if (!node) return undefined;
    nodes.push(node);
  }
  return nodes;
}

/** What goes before the ids of the nodes on the canvas: "" or, in a subgraph, "12:". */
export function visiblePrefix() {
  if (app.canvas.graph === rootGraph()) return "";
  const { entered } = activeTab();
  const copies = [...allNodes()].filter(([, node]) => node.subgraph === app.canvas.graph).map(([id]) => id);
  const wasEntered = (id) => nodesOn(id).every((node) => (entered.get(node.subgraph.id) ?? node.id) === node.id);
  return `${copies.find(wasEntered) ?? copies[0]}:`;
}

export function onGraphChange(listener) {
  const { canvas } = app.canvas;
  canvas.addEventListener("subgraph-opened", ({ detail: { subgraph, fromNode } }) => {
    if (fromNode) activeTab().entered.set(subgraph.id, fromNode.id);
    listener();
  });
  canvas.addEventListener("litegraph:set-graph", listener);
}

export function reveal(nodes) {
  const { canvas } = app;
  const node = nodes.at(-1);
  for (const outer of nodes.slice(0, -1)) activeTab().entered.set(outer.subgraph.id, outer.id);
  if (canvas.graph !== node.graph) canvas.setGraph(node.graph);
  canvas.selectItems([node]);
  canvas.centerOnNode(node);
}
