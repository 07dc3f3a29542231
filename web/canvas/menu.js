// Encore's items in a node's menu: run it again, and always run it.
import { api } from "../../../scripts/api.js";
import { app } from "../../../scripts/app.js";
import { get, toast } from "../server.js";
import { alwaysRun, setAlwaysRun } from "../settings.js";
import { activeTab } from "../tabs.js";
import { t } from "../words.js";
import { allNodes, nodesOn, visiblePrefix } from "./paths.js";

export function nodeMenu(node) {
  if (!node.subgraph && (!node.comfyClass || node.isVirtualNode)) return [];
  const id = `${visiblePrefix()}${node.id}`;
  const items = [{ content: t("Run this node again, ignoring the cache"), callback: () => rerun(id) }];
  if (node.subgraph || node.comfyClass.startsWith("Encore")) return items;
  const isListed = alwaysRun().includes(node.comfyClass);
  const content = isListed ? t("Reuse results of this kind of node again") : t("Always run this kind of node");
  const done = isListed ? t("Results of {0} can be reused again.", node.comfyClass) : t("Encore will not reuse results of {0}.", node.comfyClass);
  return [...items, { content, callback: async () => (await setAlwaysRun(node.comfyClass, !isListed)) && toast("success", done) }];
}

/** Each number and choice in the workflow: these are what "control after generate" can change. */
function widgetValues() {
  const values = new Map();
  for (const [id, node] of allNodes()) {
    for (const widget of node.widgets ?? []) {
      if (["number", "combo", "slider"].includes(widget.type)) values.set(`${id} ${widget.name}`, { widget, value: widget.value });
    }
  }
  return values;
}

/** Called with each prompt that is sent. Once it is queued, the frontend rolls the seeds for the next. */
export function notePrompt(body, tab) {
  if (tab.rerun) {
    const { ids, isHeldByHost } = tab.rerun;
    body.extra_data.encore.rerun = ids.join(" ");
    // An input that a node does not know changes the host's key for it. The server takes it out again.
    for (const id of ids.filter((id) => isHeldByHost && id in body.prompt)) body.prompt[id].inputs.encore_rerun = String(Date.now());
    return;
  }
  const sent = widgetValues();
  const noteRolls = () => {
    api.removeEventListener("promptQueued", noteRolls);
    if (tab !== activeTab() || tab.sent !== sent) return;
    const rolled = [...widgetValues()].filter(([key, { value }]) => sent.has(key) && sent.get(key).value !== value);
    if (rolled.length || !body.partial_execution_targets) tab.rolls = rolled.map(([key, { value }]) => ({ key, from: sent.get(key).value, to: value }));
  };
  tab.sent = sent;
  api.addEventListener("promptQueued", noteRolls);
}

function outputsAfter(ids, prompt) {
  const reached = new Set(ids);
  for (const id of reached) {
    for (const [other, { inputs }] of Object.entries(prompt)) {
      if (Object.values(inputs).some((value) => Array.isArray(value) && String(value[0]) === id)) reached.add(other);
    }
  }
  return [...reached].filter((id) => nodesOn(id)?.at(-1).constructor.nodeData?.output_node);
}

/** With the seeds of the last run, which the widgets no longer show if they are set to randomize. */
async function rerun(id) {
  const tab = activeTab();
  const { output: prompt } = await app.graphToPrompt();
  const ids = Object.keys(prompt).filter((other) => other === id || other.startsWith(`${id}:`));
  const outputs = outputsAfter(ids, prompt);
  if (!ids.length) return toast("warn", t("This node is muted or bypassed, so it cannot run."));
  if (!outputs.length) return toast("warn", t("This node feeds no output, so ComfyUI would not run it. Connect it to one, such as Preview Image."));
  const stats = await get("stats").catch(() => ({}));
  const now = widgetValues();
  const rolled = (tab.rolls ?? []).filter(({ key, to }) => now.get(key)?.value === to);
  for (const { key, from } of rolled) now.get(key).widget.value = from;
  tab.rerun = { ids, isHeldByHost: stats.host_cache !== "none" };
  try {
    await app.queuePrompt(0, 1, outputs); // naming the outputs also keeps the frontend from rolling seeds
  } finally {
    tab.rerun = undefined;
    for (const { key, to } of rolled) now.get(key).widget.value = to;
  }
}
