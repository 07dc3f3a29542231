// The command that puts Encore's upscale node in the place of each stock one.
import { app } from "../../scripts/app.js";
import { toast } from "./server.js";
import { t } from "./words.js";

const STOCK = "ImageUpscaleWithModel";

function swap(old) {
  const { graph } = old;
  const made = window.LiteGraph.createNode("EncoreUpscale");
  graph.add(made);
  Object.assign(made, { pos: [...old.pos], mode: old.mode, color: old.color, bgcolor: old.bgcolor });
  if (old.title !== old.constructor.title) made.title = old.title;
  const ends = (id) => graph.getLink(id).resolve(graph);
  for (const input of old.inputs.filter(({ link }) => link != null)) {
    const { outputNode, link, subgraphInput } = ends(input.link);
    const slot = made.findInputSlot(input.name);
    if (subgraphInput) subgraphInput.connect(made.inputs[slot], made, link.parentId);
    else outputNode.connect(link.origin_slot, made, slot, link.parentId);
  }
  for (const { inputNode, link, subgraphOutput } of (old.outputs[0].links ?? []).map(ends)) {
    if (subgraphOutput) subgraphOutput.connect(made.outputs[0], made, link.parentId);
    else made.connect(0, inputNode, link.target_slot, link.parentId);
  }
  graph.remove(old);
}

export const swapCommand = {
  id: "Encore.SwapUpscalers",
  label: "Use Encore for every upscale in this workflow",
  icon: "pi pi-sync",
  function() {
    const root = app.rootGraph ?? app.graph;
    const found = [root, ...root.subgraphs.values()].flatMap((graph) => graph.findNodesByType(STOCK));
    app.canvas.emitBeforeChange(); // one step to undo
    try {
      found.forEach(swap);
    } finally {
      app.canvas.emitAfterChange();
    }
    toast("info", t("Upscale nodes swapped: {0}", found.length));
  },
};
