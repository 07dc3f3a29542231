// What Encore shows on the canvas: badges, reports, and the rerun command.
import { api } from "../../scripts/api.js";
import { app } from "../../scripts/app.js";
import { element } from "./dom.js";
import { say, t } from "./words.js";

const REPORTING = ["EncoreInspect", "EncoreCacheStats"];
const reports = new WeakMap();
const badges = new WeakMap();

/** Inside subgraphs, a node's id in a prompt is its path: "12:3". */
export function nodeById(id) {
  let node;
  for (const step of String(id).split(":")) {
    node = (node ? node.subgraph : (app.rootGraph ?? app.graph))?.getNodeById(step);
    if (!node) return undefined;
  }
  return node;
}

export function revealNode(node) {
  const { canvas } = app;
  if (canvas.graph !== node.graph) canvas.setGraph(node.graph);
  canvas.selectItems([node]);
  canvas.centerOnNode(node);
}

export function addReport(node) {
  if (!REPORTING.includes(node.comfyClass)) return;
  const box = element("textarea", {
    class: "encore-report",
    readonly: true,
    wrap: "off",
    "aria-label": t("Report"),
    placeholder: t("Run the workflow to see the report."),
  });
  const widget = node.addDOMWidget("encore_report", "encore_report", box, { serialize: false, getMinHeight: () => 120 });
  widget.serialize = false;
  reports.set(node, box);
  node.setSize([Math.max(node.size[0], 440), Math.max(node.size[1], 240)]);
  const onExecuted = node.onExecuted;
  node.onExecuted = function (output) {
    onExecuted?.call(this, output);
    if (output?.text) box.value = output.text.join("\n");
  };
}

export function showNews({ nodes }) {
  if (!nodes.length) app.rootGraph.nodes.forEach((node) => setBadge(node));
  for (const { id, outcome, summary } of nodes) if (outcome === "restored") setBadge(nodeById(id), say(summary));
  tab().badgesChanged = performance.now();
  app.canvas.setDirty(true, true);
}

/**
 * The Vue renderer reads a node's list of badges once, and again only when reactive state that a
 * badge looked at has changed. The host makes Encore's sidebar tab such state.
 */
const tab = () => app.extensionManager.getSidebarTabs().find(({ id }) => id === "encore") ?? {};

export function addBadge(node) {
  const blank = new window.LGraphBadge({ text: "" });
  node.badges.push(() => (tab().badgesChanged, badges.get(node) ?? blank));
}

function setBadge(node, text = "") {
  if (node) badges.set(node, new window.LGraphBadge({ text, fgColor: "#fff", bgColor: "#1d6b45" }));
}

export function rerunMenu(node) {
  if (!node.comfyClass || node.isVirtualNode) return [];
  return [{ content: t("Run this node again, ignoring the cache"), callback: () => rerun(node) }];
}

/** An input that the node does not know changes the host's key for it, and tells Encore to miss. */
async function rerun(node) {
  const queue = api.queuePrompt;
  api.queuePrompt = function (number, prompt, ...rest) {
    for (const [id, data] of Object.entries(prompt.output)) {
      if (nodeById(id) === node) data.inputs.encore_rerun = String(Date.now());
    }
    return queue.call(this, number, prompt, ...rest);
  };
  try {
    await app.queuePrompt(0, 1);
  } finally {
    api.queuePrompt = queue;
  }
}
