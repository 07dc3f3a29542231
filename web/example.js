// The example workflows need a photo in ComfyUI's input folder. It is put there when one is opened.
import { app } from "../../scripts/app.js";
import { change, get } from "./server.js";

const PHOTOS = ["encore-astronaut.jpg", "encore-cat.jpg"];

export async function providePhoto(workflow) {
  const isNeeded = (name) => workflow.nodes?.some((node) => node.type === "LoadImage" && node.widgets_values?.[0] === name);
  for (const name of PHOTOS.filter(isNeeded)) await change("example-photo", { name });
}

/** The page lists the input folder when it starts, and reports a file that is not on that list as missing. */
export function listPhoto(node) {
  const widget = node.comfyClass === "LoadImage" && node.widgets.find(({ value }) => PHOTOS.includes(value));
  const names = widget?.options?.values;
  if (Array.isArray(names) && !names.includes(widget.value)) names.push(widget.value);
}

export async function openFirstUpscale() {
  await app.loadGraphData(await get("example"), true, true, "First upscale");
}
