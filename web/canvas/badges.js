// The badge over a node that says what the last run reused.
import { app } from "../../../scripts/app.js";
import { capitalised, say } from "../words.js";

const COLOURS = { saved: "#1d6b45", spared: "#3b5449", failed: "#a82828", neutral: "#4a4f5a" };

// By id and not by node: after an undo, the Vue renderer goes on asking the node that it had before.
let badges = new Map();
let sidebarTab;

/**
 * The Vue renderer reads a node's badges again only when reactive state that one of them looked at
 * has changed. The host makes Encore's sidebar tab such state.
 */
function signal() {
  sidebarTab ??= app.extensionManager.getSidebarTabs().find(({ id }) => id === "encore");
  return sidebarTab ?? {};
}

export function addBadge(node) {
  const blank = new window.LGraphBadge({ text: "" });
  node.badges.push(() => (signal().badgesChanged, badges.get(String(node.id)) ?? blank));
}

function ownBadge(record) {
  const resumption = record.details.find(({ code }) => code.startsWith("sampler."));
  if (record.outcome === "restored") return [say(record.summary), "saved"];
  if (record.outcome === "spared") return [say("badge.spared"), "spared"];
  if (record.outcome === "failed") return [say("badge.failed"), "failed"];
  if (resumption?.code === "sampler.resumed") return [capitalised(say(resumption)), "saved"];
  return resumption && [say("badge.started_over"), "neutral"];
}

function subgraphBadge(records) {
  const restored = records.filter(({ outcome }) => outcome === "restored");
  const saved = restored.reduce((sum, record) => sum + record.saved_seconds, 0);
  if (restored.length) return [say("badge.inside", { count: restored.length, saved }), "saved"];
  const inner = records.map(ownBadge).filter(Boolean);
  return inner.find(([, colour]) => colour !== "spared") ?? inner[0];
}

export function showBadges(nodes, tab, prefix) {
  badges = new Map();
  for (const node of nodes) {
    const id = `${prefix}${node.id}`;
    const record = tab.nodes.get(id);
    const inside = () => [...tab.nodes.values()].filter((inner) => inner.id.startsWith(`${id}:`));
    const badge = node.subgraph ? subgraphBadge(inside()) : record?.class === node.comfyClass && record && ownBadge(record);
    if (badge) badges.set(String(node.id), new window.LGraphBadge({ text: badge[0], fgColor: "#fff", bgColor: COLOURS[badge[1]] }));
  }
  signal().badgesChanged = Symbol();
  app.canvas.setDirty(true, true);
}
