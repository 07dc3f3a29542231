// The text that Encore's own nodes show, and keeping it and the badges true to the open workflow.
import { app } from "../../../scripts/app.js";
import { element, refill } from "../dom.js";
import { activeTab } from "../tabs.js";
import { t } from "../words.js";
import { showBadges } from "./badges.js";
import { inspectorView } from "./inspector.js";
import { visiblePrefix } from "./paths.js";
import { upscaleView } from "./upscale.js";

const statsView = ({ output }) =>
  output?.text ? element("pre", {}, output.text.join("\n")) : element("p", { class: "encore-muted" }, t("Run the workflow to see the report."));

const KINDS = {
  EncoreUpscale: { style: "encore-upscale", view: upscaleView, height: 76, width: 300 },
  EncoreUpscaleToFile: { style: "encore-upscale", view: upscaleView, height: 112, width: 320, isFixed: true },
  EncoreInspect: { style: "encore-report", view: inspectorView, height: 130, width: 340 },
  EncoreCacheStats: { style: "encore-report", view: statsView, height: 190, width: 460 },
};
const boxes = new WeakMap();
let isDue = false;

export function addView(node) {
  const kind = KINDS[node.comfyClass];
  if (!kind) return;
  const box = element("div", { class: `encore-view ${kind.style}` });
  // The host's own preview takes the spare height, unless the box holds a thumbnail in its place.
  const getMaxHeight = () => (kind.isFixed && !box.querySelector("img") ? kind.height : undefined);
  const getMinHeight = () => kind.height + (box.querySelector("img") ? 120 : 0);
  const widget = node.addDOMWidget("encore_view", "encore_view", box, { serialize: false, getMinHeight, getMaxHeight, margin: 6, hideOnZoom: false });
  widget.serialize = false;
  box.style.setProperty("--encore-least", `${kind.height - 12}px`);
  boxes.set(node, box);
  node.setSize([Math.max(node.size[0], kind.width), Math.max(node.size[1], node.computeSize()[1])]);
  refresh();
}

/** Any number of calls before the next frame lead to one update. */
export function refresh() {
  if (!isDue) requestAnimationFrame(update);
  isDue = true;
}

function update() {
  isDue = false;
  const nodes = app.canvas?.graph?.nodes;
  if (!nodes) return;
  const [tab, prefix] = [activeTab(), visiblePrefix()];
  showBadges(nodes, tab, prefix);
  for (const node of nodes.filter((node) => boxes.has(node))) {
    const id = `${prefix}${node.id}`;
    const box = boxes.get(node);
    const record = [tab.nodes.get(id)].find((found) => found?.class === node.comfyClass);
    const content = KINDS[node.comfyClass].view({ node, id, tab, record, output: record && tab.outputs.get(id), refresh });
    const fresh = element("div", {}, content);
    if (fresh.innerHTML !== box.dataset.shown) {
      box.dataset.shown = fresh.innerHTML;
      const wasOpen = box.querySelector("details")?.open;
      refill(box, [...fresh.children]);
      box.querySelector("details")?.toggleAttribute("open", Boolean(wasOpen));
    }
    // After an undo or in another tab, the Vue renderer still shows the box of the node it had before.
    const mounted = document.querySelector(`[data-node-id="${CSS.escape(String(node.id))}"] .encore-view`);
    if (mounted && mounted !== box) mounted.replaceWith(box);
  }
}
