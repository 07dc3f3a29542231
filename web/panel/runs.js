// The last run in plain words, and the recent runs node by node.
import { app } from "../../../scripts/app.js";
import { nodesOn, reveal } from "../canvas/paths.js";
import { element } from "../dom.js";
import { detailsOf, labelOf, outcomeOf, summaryOf } from "../outcomes.js";
import { toast } from "../server.js";
import { workflowOf } from "../tabs.js";
import { moment, say, t } from "../words.js";
import { picture } from "./picture.js";

const NOTEWORTHY = ["restored", "storing", "stored", "invalidated", "failed", "stopped"];
const MOST_LISTED = 6;

const withOutcome = (run, ...outcomes) => run.nodes.filter((node) => outcomes.includes(outcomeOf(node)));
const isResumed = (node) => node.details?.some(({ code }) => code.startsWith("sampler."));
const matters = (node) => NOTEWORTHY.includes(outcomeOf(node)) || isResumed(node) || (["ran", "spared"].includes(outcomeOf(node)) && node.build_seconds >= 1);

function sentence(run) {
  const name = run.workflow?.name ? say("run.named", { name: run.workflow.name }) : say("run.unnamed");
  const [restored, stored] = [withOutcome(run, "restored"), withOutcome(run, "storing", "stored", "invalidated")];
  const saved = run.nodes.reduce((sum, node) => sum + node.saved_seconds, 0);
  if (withOutcome(run, "stopped", "unreached").length) return say("run.stopped", { name });
  if (restored.length) return say(saved >= 0.0005 ? "run.saved" : "run.reused", { name, count: restored.length, saved });
  if (stored.length) return say("run.stored", { name, count: stored.length });
  if (withOutcome(run, "failed").length) return say("run.failed", { name });
  return say(withOutcome(run, "ran").length ? "run.ran" : "run.held", { name });
}

/** Another workflow may well have a node of the same id and kind. */
function show(run, node) {
  const isOpen = !run.workflow || workflowOf(run.workflow) === app.extensionManager.workflow.activeWorkflow;
  const path = isOpen && nodesOn(node.id);
  if (path && path.at(-1).comfyClass === node.class) reveal(path);
  else toast("info", t("That node is not in the open workflow."));
}

function row(run, node, { isTechnical }) {
  const isRoutine = !isTechnical && node.details?.every(({ code }) => ["fate.stored", "fate.storing"].includes(code));
  return element(
    "li",
    {},
    element(
      "button",
      { type: "button", class: `encore-node encore-is-${outcomeOf(node)}`, "data-focus": `${run.id} ${node.id}`, onclick: () => show(run, node) },
      element("span", { class: "encore-title" }, node.title ?? node.class, element("span", { class: "encore-muted" }, ` #${node.id}`)),
      isTechnical && labelOf(node),
      element("span", { class: "encore-status" }, summaryOf(node)),
      !isRoutine && element("span", { class: "encore-muted" }, detailsOf(node)),
    ),
  );
}

export class Runs {
  #open = new Map(); // what the user has opened or closed

  last(run) {
    if (!run) return [];
    const listed = run.nodes.filter(matters).slice(-MOST_LISTED);
    const rest = run.nodes.filter((node) => !listed.includes(node));
    const list = (nodes) => element("ul", {}, nodes.map((node) => row(run, node, { isTechnical: false })));
    return [
      element(
        "div",
        { class: "encore-last" },
        run.picture && picture(run.picture),
        element("div", {}, element("p", { class: "encore-lead" }, sentence(run)), element("p", { class: "encore-muted" }, moment(run.started))),
      ),
      list(listed),
      rest.length > 0 && this.#fold("rest", t("Other nodes ({0})", rest.length), () => list(rest)),
    ];
  }

  recent(runs) {
    if (!runs.length) return element("p", { class: "encore-muted" }, t("Run a workflow, and see here what was reused."));
    const nodes = (run) => element("ul", {}, run.nodes.map((node) => row(run, node, { isTechnical: true })));
    return runs.map((run) => this.#fold(run.id, `${moment(run.started, { timeStyle: "short" })} · ${sentence(run)}`, () => nodes(run)));
  }

  /** The content is built when it is first shown, since a run can have hundreds of nodes. */
  #fold(id, title, content) {
    const open = this.#open.get(id) ?? false;
    const fill = () => fold.children.length > 1 || fold.append(content());
    const onclick = () => (this.#open.set(id, !fold.open), fill());
    const fold = element("details", { open }, element("summary", { "data-focus": id, onclick }, title));
    if (open) fill();
    return fold;
  }
}
