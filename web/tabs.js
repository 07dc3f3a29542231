// Which workflow tab each prompt came from, and what its last run said of each node.
import { api } from "../../scripts/api.js";
import { app } from "../../scripts/app.js";

const tabs = new WeakMap();
const workflows = () => app.extensionManager.workflow;

class Tab {
  token = Math.random().toString(36).slice(2);
  run; // the heading of the last `encore.nodes` message
  nodes = new Map(); // by the ids that they have in the prompt
  outputs = new Map();
  entered = new Map(); // for each subgraph, the id of the copy that was opened last
  rerun; // the nodes to run again in the prompt that is being queued
  sent; // the widgets' values in the last prompt
  rolls; // how "control after generate" changed them afterwards
}

function tabOf(workflow) {
  if (!tabs.has(workflow)) tabs.set(workflow, new Tab());
  return tabs.get(workflow);
}

export const activeTab = () => (workflows().activeWorkflow ? tabOf(workflows().activeWorkflow) : new Tab());

/** The open workflow that a run came from. After a reload, only its file or its id can tell. */
export function workflowOf({ tab, file, id }) {
  const open = workflows().openWorkflows;
  const byToken = open.find((workflow) => tabs.get(workflow)?.token === tab);
  if (byToken || issued.has(tab)) return byToken;
  return open.find((workflow) => (file ? workflow.path === file : id && workflow.activeState?.id === id));
}

const issued = new Set();

/** The frontend has no hook for a prompt's `extra_data`, which is not saved in images. */
export function labelPrompts(label) {
  const { fetchApi } = api;
  api.fetchApi = function (route, options) {
    const workflow = workflows().activeWorkflow;
    if (route === "/prompt" && options?.method === "POST" && typeof options.body === "string" && workflow) {
      const body = JSON.parse(options.body);
      const tab = tabOf(workflow);
      issued.add(tab.token);
      const encore = { name: workflow.filename, file: workflow.isTemporary ? null : workflow.path, tab: tab.token };
      body.extra_data = { ...body.extra_data, encore };
      label(body, tab);
      options = { ...options, body: JSON.stringify(body) };
    }
    return fetchApi.call(this, route, options);
  };
}

export function followRuns(onChange) {
  api.addEventListener("encore.nodes", ({ detail: { nodes, ...run } }) => {
    const workflow = workflowOf(run.workflow);
    const tab = workflow && tabOf(workflow);
    if (!tab || run.started < tab.run?.started) return; // a late write of an earlier run
    if (run.id !== tab.run?.id) tab.outputs = new Map();
    Object.assign(tab, { run, nodes: new Map(nodes.map((node) => [node.id, node])) });
    onChange();
  });
  api.addEventListener("executed", ({ detail: { prompt_id, node, output } }) => {
    const tab = workflows().openWorkflows.map(tabOf).find(({ run }) => run?.id === prompt_id);
    if (!tab || !output) return;
    tab.outputs.set(String(node), output);
    onChange();
  });
}

export function onTabChange(listener) {
  workflows().$onAction(({ name, after }) => name === "openWorkflow" && after(listener));
}
