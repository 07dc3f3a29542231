// What needs the user's attention.
import { element } from "../dom.js";
import { toast } from "../server.js";
import { say, size, t } from "../words.js";
import { jobResult } from "./upkeep.js";

const warned = new Set();
const failureOf = (node) => node.outcome === "failed" && node.details.find(({ code }) => code === "fate.failed");
const notStored = (failure) => t("A result could not be stored: {0}. Your pictures are not affected.", say(failure.parameters.reason));

/** Once for each cause, and also while the panel is closed. */
export function warnOfFailedWrites(nodes) {
  const failure = nodes.map(failureOf).find(Boolean);
  if (!failure || warned.has(failure.parameters.reason.code)) return;
  warned.add(failure.parameters.reason.code);
  toast("warn", notStored(failure));
}

export function notices({ stats, lastRun }) {
  const off = stats.obstacle_reason ? say(stats.obstacle_reason) : t("it is switched off in the settings");
  const failure = lastRun?.nodes.map(failureOf).find(Boolean);
  const isFull = stats.free_space !== null && stats.free_space < stats.min_free;
  const isOver = stats.max_size && stats.bytes > stats.max_size && stats.job?.state === "done";
  const texts = [
    !stats.persist && t("Only upscales are kept, because {0}.", off),
    isFull && t("The disk is nearly full: {0} is free, and Encore leaves {1} free. New results are stored only where old ones can make room.", size(stats.free_space), size(stats.min_free)),
    failure && !isFull && notStored(failure),
    stats.job?.name === "fit" && jobResult(stats.job),
    isOver && t("Pinned results are never removed, and they take more than the limit."),
    stats.remote?.failure && t("The shared store cannot be used: {0}.", say(`remote.${stats.remote.failure_code}`)),
  ];
  return texts.filter(Boolean).map((text) => element("p", { class: "encore-notice" }, text));
}

export function tritonTip() {
  const tip = t("Installing Triton would make ESRGAN and Compact upscales faster on this graphics card. On Windows the package is triton-windows.");
  return element("p", { class: "encore-muted" }, tip);
}
