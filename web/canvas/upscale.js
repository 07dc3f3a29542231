// The upscale nodes: "auto" values, the size that they will make, and the files that they saved.
import { api } from "../../../scripts/api.js";
import { app } from "../../../scripts/app.js";
import { element } from "../dom.js";
import { detailsOf, summaryOf } from "../outcomes.js";
import { pixels, size, t } from "../words.js";
import { forecast, widgetOf } from "./forecast.js";

// The value that means "auto", and where the first step up from it lands.
const AUTOMATIC = { scale: [0, 1], tile: [0, 256], overlap: [-1, 0], width: [0, 1024], height: [0, 1024] };
// A browser needs four bytes for each pixel of an image that it shows, however small it shows it.
const MOST_PIXELS_SHOWN = 70e6;

export function setUpUpscaler(node, refresh) {
  if (!node.comfyClass?.startsWith("EncoreUpscale")) return;
  for (const [name, [automatic, first]] of Object.entries(AUTOMATIC)) {
    const widget = widgetOf(node, name);
    if (widget) showAutomatic(node, widget, automatic, first, refresh);
  }
  chain(node, "onConnectionsChange", refresh);
  if (node.comfyClass !== "EncoreUpscaleToFile") return;

  const prefix = widgetOf(node, "filename_prefix");
  prefix.serializeValue = () => window.comfyAPI.utils.applyTextReplacements(app, prefix.value);
  const isTooLarge = () => needsThumbnail(app.nodeOutputs[node.graph?.isRootGraph ? node.id : `${node.graph?.id}:${node.id}`]);
  Object.defineProperty(node, "hideOutputImages", { get: isTooLarge, configurable: true }); // for the Vue renderer
  const { onDrawBackground } = node; // where the canvas renderer loads the previews
  node.onDrawBackground = function (...given) {
    if (!isTooLarge()) return onDrawBackground?.apply(this, given);
    const preview = widgetOf(this, "$$canvas-image-preview");
    if (preview) this.removeWidget(preview);
    this.imgs = undefined;
  };
}

function chain(owner, name, after) {
  const original = owner[name];
  owner[name] = function (...given) {
    const result = original?.apply(this, given);
    after();
    return result;
  };
}

/** The value stays a number, so saved workflows keep working. encore.css does this for the Vue renderer. */
function showAutomatic(node, widget, automatic, first, refresh) {
  const shown = () => Reflect.get(Object.getPrototypeOf(widget), "_displayValue", widget);
  Object.defineProperty(widget, "_displayValue", { get: () => (widget.value === automatic && shown() ? t("auto") : shown()) });
  let before = widget.value;
  chain(node, "onConfigure", () => (before = widget.value));
  chain(widget, "callback", () => {
    if (before === automatic && widget.value === automatic + widget.options.step2) widget.value = first;
    before = widget.value;
    refresh();
  });
}

const filesOf = (output) => output?.sizes?.map(([width, height, bytes], at) => ({ ...output.images[at], width, height, bytes })) ?? [];
const needsThumbnail = (output) => filesOf(output).some(({ filename, width, height }) => width * height > MOST_PIXELS_SHOWN || /\.tiff?$/i.test(filename));
const urlOf = ({ filename, subfolder = "", type }) => api.apiURL(`/view?${new URLSearchParams({ filename, subfolder, type })}`);

function savedFiles(output) {
  const [thumbnail] = needsThumbnail(output) ? output.thumbnails : [];
  const line = (file) =>
    element(
      "p",
      {},
      element("a", { href: urlOf(file), download: file.filename, title: t("Download") }, file.filename),
      ` · ${pixels([file.width, file.height])} · ${size(file.bytes)}`,
    );
  const label = t("A small preview");
  return [filesOf(output).map(line), thumbnail && element("img", { src: urlOf({ filename: thumbnail, type: "temp" }), alt: label, title: label })];
}

export function upscaleView({ node, record, output, refresh }) {
  const { text, isRefused } = forecast(node, refresh);
  const hasRun = record && !["skipped", "unreached"].includes(record.outcome);
  const made = record?.pixels && !output && record.outcome !== "running" && pixels(record.pixels);
  const facts = hasRun && [!text.includes(made) && made, detailsOf(record)].filter(Boolean).join(" · ");
  return [
    text && element("p", { class: isRefused ? "encore-refusal" : "encore-muted" }, text),
    hasRun && element("p", { class: `encore-status encore-is-${record.outcome}` }, summaryOf(record), facts && element("span", { class: "encore-muted" }, ` · ${facts}`)),
    savedFiles(output),
  ];
}
