// The size that an upscale node will make, or why it cannot, before it is run.
import { api } from "../../../scripts/api.js";
import { Refusal, get } from "../server.js";
import { say } from "../words.js";

const OPTIONS = ["scale", "tile", "overlap", "width", "height"];
const REMEMBERED_MS = 60_000; // a file can be replaced under its name
const answers = new Map();

export const widgetOf = (node, name) => node.widgets?.find((widget) => widget.name === name);

/** The answer, or nothing while it is on its way for the first time. `arrived` is called when it comes. */
function remembered(key, ask, arrived) {
  if (answers.size > 500) answers.clear();
  const known = answers.get(key) ?? { asked: -Infinity };
  answers.set(key, known);
  if (performance.now() - known.asked > REMEMBERED_MS) {
    known.asked = performance.now();
    ask().then((answer) => ((known.answer = answer), arrived()), () => {});
  }
  return known.answer;
}

const isLinked = (node, name) => node.isInputConnected(node.findInputSlot(name)) && node.findInputSlot(name) >= 0;
const typed = (node, name) => (isLinked(node, name) ? undefined : widgetOf(node, name)?.value);

/** A node that is bypassed or muted does not give what its widgets say. */
function source(node, name) {
  const slot = node.findInputSlot(name);
  const found = slot >= 0 && node.graph && node.getInputNode(slot);
  return found && found.mode === 0 ? found : undefined;
}

async function sizeOfImage(name) {
  const [, subfolder = "", filename, type = "input"] = name.match(/^(?:(.*)\/)?(.*?)(?: \[(\w+)\])?$/);
  const image = new Image();
  await new Promise((onload, onerror) => Object.assign(image, { onload, onerror, src: api.apiURL(`/view?${new URLSearchParams({ filename, subfolder, type })}`) }));
  return [image.naturalWidth, image.naturalHeight];
}

function inputSize(node, arrived, depth) {
  const from = source(node, "image");
  if (from?.comfyClass === "EncoreUpscale" && depth < 8) return answerFor(from, arrived, depth + 1)?.pixels;
  const name = from?.comfyClass === "LoadImage" && typed(from, "image");
  return typeof name === "string" ? remembered(`image ${name}`, () => sizeOfImage(name), arrived) : undefined;
}

function answerFor(node, arrived, depth = 0) {
  if (OPTIONS.some((name) => isLinked(node, name))) return {};
  const loader = source(node, "upscale_model");
  const [image_width, image_height] = inputSize(node, arrived, depth) ?? [];
  const model = loader?.comfyClass === "UpscaleModelLoader" ? typed(loader, "model_name") : undefined;
  const known = Object.entries({ model, image_width, image_height, ...Object.fromEntries(OPTIONS.map((name) => [name, typed(node, name)])) });
  const query = known.filter(([, value]) => value != null);
  const ask = () => get("forecast", query).catch((error) => (error instanceof Refusal ? { refusal: error } : Promise.reject(error)));
  return remembered(JSON.stringify(query), ask, arrived);
}

export function forecast(node, arrived) {
  const answer = answerFor(node, arrived);
  if (answer?.refusal) return { text: answer.refusal.message, isRefused: true };
  return { text: answer?.sentence ? say(answer.sentence) : "" };
}
