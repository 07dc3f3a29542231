// The jobs that a crash left unfinished: one offer after each start, and a list in the panel.
import { api } from "../../scripts/api.js";
import { app } from "../../scripts/app.js";
import { button, element, refill } from "./dom.js";
import { change, get, toast } from "./server.js";
import { say } from "./words.js";

const OFFERED = "Encore.offered";
const MOST_LINES = 3;

const unfinished = () => get("unfinished").catch(() => ({ jobs: [] }));
const idsOf = (jobs) => jobs.map((job) => job.id);
const nameOf = (job) => job.title ?? say("resume.untitled");

/** The frontend has no public way to its stores, so each use must survive their absence. */
const hostStore = (name) => app.extensionManager._p?._s?.get(name);

/** The journal holds no tokens, so they are sent again, as the Run button sends them. */
async function accountTokens() {
  try {
    const auth_token_comfy_org = await hostStore("auth")?.getAuthToken();
    return { auth_token_comfy_org, api_key_comfy_org: hostStore("apiKeyAuth")?.getApiKey() };
  } catch {
    return {};
  }
}

/** The frontend shows a job's total progress only if it has been told the job's nodes. */
function followProgress(job, promptOutput) {
  const tabs = app.extensionManager.workflow.openWorkflows;
  const workflow = tabs.find((tab) => tab.activeState && tab.activeState.id === job.workflow_id);
  try {
    hostStore("execution").storeJob({ id: job.id, nodes: Object.keys(promptOutput), promptOutput, workflow });
  } catch (error) {
    console.warn("The total progress of a resumed job cannot be shown.", error);
  }
}

async function resume(jobs) {
  const answer = await change("resume", { ids: idsOf(jobs), client_id: api.clientId, ...(await accountTokens()) });
  for (const job of jobs) if (answer?.nodes[job.id]) followProgress(job, answer.nodes[job.id]);
  if (answer && !answer.resumed.length && answer.refused.length) toast("warn", remarks(answer.refused)[0].textContent);
}

async function discard(jobs) {
  const question = { title: say("resume.discard"), message: say("resume.sure", { count: jobs.length }) };
  if (await app.extensionManager.dialog.confirm(question)) await change("discard", { ids: idsOf(jobs) });
}

async function open(job) {
  const { workflow, prompt } = await get("unfinished", { id: job.id });
  // Under the workflow's own name, it would replace what the user has in that tab.
  const name = say("resume.tab", { name: nameOf(job).replace(/[\\/.]/g, " ") });
  if (workflow.nodes?.length) await app.loadGraphData(workflow, true, true, name);
  else await app.loadApiJson(prompt, name);
}

function groups(jobs, keyOf) {
  const found = new Map();
  for (const job of jobs) {
    if (!found.has(keyOf(job))) found.set(keyOf(job), []);
    found.get(keyOf(job)).push(job);
  }
  return [...found.values()];
}

/** One sentence for each distinct reason why some of these jobs are not run. */
function remarks(jobs) {
  const reasonOf = (job) => job.problem ?? job.held;
  return groups(jobs.filter(reasonOf), (job) => reasonOf(job).text).map((same) => {
    const lead = same[0].problem ? "resume.cannot" : "resume.held";
    const text = say(lead, { count: same.length, reason: say(reasonOf(same[0])) });
    return element("p", { class: "encore-resume-remark" }, text);
  });
}

/** A double click counts once, since another workflow's button may move under the pointer. */
function choices(jobs, place, ...more) {
  const act = (action) => (event) => event.detail <= 1 && action(jobs);
  return element(
    "div",
    { class: "encore-resume-buttons" },
    button(say("resume.resume"), act(resume), { class: "encore-resume-main", "data-focus": `resume ${place}` }),
    button(say("resume.discard"), act(discard), { "data-focus": `discard ${place}` }),
    more,
  );
}

class Offer {
  #root = element("aside", { class: "encore-offer encore-resume", role: "status" });
  #shown;

  /** A tab in the background waits, so that it does not use up an offer that nobody sees. */
  async make() {
    if (document.hidden) return;
    const { session, jobs } = await unfinished();
    if (!jobs.length || localStorage.getItem(OFFERED) === session) return;
    localStorage.setItem(OFFERED, session);
    document.body.append(this.#root);
    this.#show(jobs);
  }

  /** The jobs may have been dealt with in the panel, or on another page. */
  async update() {
    if (this.#root.isConnected) this.#show((await unfinished()).jobs);
  }

  #show(jobs) {
    if (!jobs.length) return this.#root.remove();
    if (this.#shown === JSON.stringify(jobs)) return;
    this.#shown = JSON.stringify(jobs);
    const names = [...new Set(jobs.map(nameOf))];
    const later = say("resume.later");
    refill(
      this.#root,
      element(
        "header",
        {},
        element("strong", {}, say("resume.offer", { count: jobs.length })),
        button("×", () => this.#root.remove(), { title: later, "aria-label": later }),
      ),
      element("p", { class: "encore-resume-name" }, names.join(", ")),
      remarks(jobs).slice(0, MOST_LINES),
      choices(jobs, "offer"),
    );
  }
}

export function offerResume() {
  const href = new URL("./resume.css", import.meta.url).href;
  document.head.append(element("link", { rel: "stylesheet", href }));
  const offer = new Offer();
  api.addEventListener("reconnected", () => offer.make());
  api.addEventListener("encore.changed", () => offer.update());
  document.addEventListener("visibilitychange", () => offer.make());
  offer.make();
}

/** The panel's list, by workflow. */
export class Unfinished {
  root = element("section", { class: "encore-unfinished encore-resume", hidden: true });
  #shown;

  async refresh() {
    const { jobs } = await unfinished();
    this.root.hidden = !jobs.length;
    if (this.#shown === JSON.stringify(jobs)) return;
    this.#shown = JSON.stringify(jobs);
    const workflows = groups(jobs, (job) => `${job.workflow_id} ${job.title}`);
    refill(
      this.root,
      element("header", {}, element("strong", {}, say("resume.offer", { count: jobs.length }))),
      workflows.length > 1 && choices(jobs, "all"),
      workflows.map((same) => this.#workflow(same)),
    );
  }

  #workflow(jobs) {
    const first = jobs.find((job) => job.problem) ?? jobs[0];
    const size = say(jobs.some((job) => job.was_running) ? "resume.jobs_one_running" : "resume.jobs", { count: jobs.length });
    const opens = { title: say("resume.open_hint"), "data-focus": `open ${first.id}` };
    return element(
      "div",
      { class: "encore-resume-workflow" },
      element("p", { class: "encore-resume-name", title: nameOf(first) }, nameOf(first)),
      element("p", { class: "encore-resume-size" }, size),
      remarks(jobs),
      choices(jobs, first.id, button(say("resume.open"), () => open(first), opens)),
    );
  }
}
