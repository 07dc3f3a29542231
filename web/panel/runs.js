// The last runs, node by node.
import { button, element } from "../dom.js";
import { nodeById, revealNode } from "../nodes.js";
import { change, confirmed, toast } from "../server.js";
import { syncSettings } from "../settings.js";
import { duration, moment, t, translate } from "../words.js";

const STATES = {
  restored: "HIT → READ",
  stored: "MISS → WRITE",
  invalidated: "INVALIDATE",
  failed: "WRITE_FAILED",
  ran: "RAN",
  held: "HELD",
  skipped: "NOT NEEDED",
};
const WORTH_TRUSTING_SECONDS = 0.05;

const onCanvas = (node) => [nodeById(node.id)].find((found) => found?.comfyClass === node.class);
const isBlocked = (node) => node.pack && node.build_seconds >= WORTH_TRUSTING_SECONDS;
const matters = (node) => !["ran", "held", "skipped"].includes(node.state) || (node.state === "ran" && node.build_seconds >= 1) || isBlocked(node);

async function trust(pack) {
  const warning = t("Trust {0} only if its nodes always give the same result for the same inputs. Otherwise you may get an old result.", pack);
  if ((await confirmed(t("Trust this pack?"), warning)) && (await change("trust", { pack }))) {
    toast("success", t("{0} is trusted from the next run on.", pack));
    await syncSettings();
  }
}

function row(run, node) {
  const find = () => (onCanvas(node) ? revealNode(onCanvas(node)) : toast("info", t("That node is not in the open workflow.")));
  const main = element(
    "button",
    { type: "button", class: "encore-node", "data-focus": `${run.id} ${node.id}`, onclick: find },
    element("span", { class: "encore-title" }, `${onCanvas(node)?.title ?? node.class} #${node.id}`),
    element("span", { class: `encore-state encore-${node.state}` }, STATES[node.state]),
    element("span", { class: "encore-muted" }, translate(node.reason).replaceAll("`", "")),
  );
  const offer = t("Trust {0} (would save {1})", node.pack, duration(node.build_seconds));
  return element("li", {}, main, isBlocked(node) && button(offer, () => trust(node.pack)));
}

export class Runs {
  #open = new Map(); // what the user has opened or closed

  view(runs) {
    if (!runs.length) {
      return element("p", { class: "encore-muted" }, t("Run a workflow, and see here what was reused."));
    }
    return runs.map((run, at) => {
      const restored = run.nodes.filter(({ state }) => state === "restored");
      const saved = run.nodes.reduce((sum, node) => sum + node.saved_seconds, 0);
      const summary = restored.length ? t("{0} restored, saved {1}", restored.length, duration(saved)) : t("nothing restored");
      const list = (nodes) => element("ul", {}, nodes.map((node) => row(run, node)));
      const rest = run.nodes.filter((node) => !matters(node));
      return this.#fold(run.id, `${moment(run.started)} · ${summary}`, at === 0, () => [
        list(run.nodes.filter(matters)),
        rest.length > 0 && this.#fold(`${run.id} rest`, t("Other nodes ({0})", rest.length), false, () => [list(rest)]),
      ]);
    });
  }

  /** The content is built when it is first shown, since a run can have hundreds of nodes. */
  #fold(id, title, startsOpen, content) {
    const open = this.#open.get(id) ?? startsOpen;
    const fill = () => fold.children.length > 1 || fold.append(...content().filter(Boolean));
    const onclick = () => (this.#open.set(id, !fold.open), fill());
    const fold = element("details", { open }, element("summary", { "data-focus": id, onclick }, title));
    if (open) fill();
    return fold;
  }
}
