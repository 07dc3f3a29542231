// The command that puts Encore's upscale node in the place of each stock one.
import { app } from "../../scripts/app.js";
import { rootGraph } from "./canvas/paths.js";
import { toast } from "./server.js";
import { t } from "./words.js";

const STOCK = "ImageUpscaleWithModel";
const GAP = 20;

/** Left, top, right and bottom, with the title bar. */
function bounds({ pos: [x, y], size, flags }) {
  const [width, height] = flags.collapsed ? [Math.min(size[0], 200), 0] : size;
  return [x, y - window.LiteGraph.NODE_TITLE_HEIGHT, x + width, y + height];
}

function overlap(one, other) {
  const [a, b] = [bounds(one), bounds(other)];
  return a[0] < b[2] && b[0] < a[2] && a[1] < b[3] && b[1] < a[3];
}

/**
 * Encore's node is taller than the stock one, so the nodes that it would cover move down, and so do
 * those that they would cover. Nodes that were already piled up stay so. A pinned node never moves,
 * so where one is in the way, the new node is collapsed instead.
 */
function makeRoom(made, wasOverlapping) {
  const others = made.graph.nodes.filter((node) => node !== made).sort((a, b) => a.pos[1] - b.pos[1]);
  const moved = [{ node: made, pos: [...made.pos], size: made.size, flags: made.flags }];
  for (const node of others) {
    const place = { node, pos: [...node.pos], size: node.size, flags: node.flags };
    const inTheWay = () => moved.find((above) => overlap(above, place) && !(above.node === made ? wasOverlapping(node) : overlap(above.node, node)));
    for (let above; (above = inTheWay()); ) place.pos[1] = bounds(above)[3] + GAP + window.LiteGraph.NODE_TITLE_HEIGHT;
    if (place.pos[1] !== node.pos[1]) moved.push(place);
  }
  if (moved.slice(1).some(({ flags }) => flags.pinned)) made.flags.collapsed = true;
  else for (const { node, pos } of moved.slice(1)) node.pos = pos;
}

function swap(old) {
  const { graph } = old;
  const made = window.LiteGraph.createNode("EncoreUpscale");
  Object.assign(made, { pos: [...old.pos], mode: old.mode, color: old.color, bgcolor: old.bgcolor });
  Object.assign(made.flags, old.flags);
  made.setSize([Math.max(old.size[0], made.computeSize()[0]), made.size[1]]);
  if (old.title !== old.constructor.title) made.title = old.title;
  graph.add(made);
  const links = [...graph.links.values()].map((link) => link.resolve(graph));
  for (const { link, outputNode, subgraphInput } of links.filter(({ inputNode }) => inputNode === old)) {
    const slot = made.findInputSlot(old.inputs[link.target_slot].name);
    if (subgraphInput) subgraphInput.connect(made.inputs[slot], made, link.parentId);
    else outputNode.connect(link.origin_slot, made, slot, link.parentId);
  }
  for (const { link, inputNode, subgraphOutput } of links.filter(({ outputNode }) => outputNode === old)) {
    if (subgraphOutput) subgraphOutput.connect(made.outputs[0], made, link.parentId);
    else made.connect(0, inputNode, link.target_slot, link.parentId);
  }
  graph.remove(old);
  makeRoom(made, (node) => overlap(old, node));
}

export const swapCommand = {
  id: "Encore.SwapUpscalers",
  label: "Use Encore for every upscale in this workflow",
  icon: "pi pi-sync",
  function() {
    const found = [rootGraph(), ...rootGraph().subgraphs.values()].flatMap((graph) => graph.findNodesByType(STOCK));
    app.canvas.emitBeforeChange(); // one step to undo
    try {
      found.forEach(swap);
    } finally {
      app.canvas.emitAfterChange();
    }
    toast("info", found.length ? t("Upscale nodes swapped: {0}", found.length) : t("This workflow has no Upscale Image (using Model) node."));
  },
};
