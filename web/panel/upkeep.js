// Prune, verify, clear and reset, and the way to the command line.
import { button, element } from "../dom.js";
import { change, confirmed, toast } from "../server.js";
import { size, t } from "../words.js";

export function upkeep({ job, command }) {
  const busy = job?.state === "running";
  const action = (name, label, question) =>
    button(label, async () => busy || (question && !(await confirmed(label, question))) || change(name), { "aria-disabled": String(busy) });
  return [
    element(
      "div",
      { class: "encore-row" },
      action("prune", t("Prune")),
      action("verify", t("Verify")),
      action("clear", t("Clear"), t("Remove every stored result, pinned ones too?")),
      action("reset-counters", t("Reset counters"), t("Set every counter, and the time saved, to zero?")),
    ),
    busy && element("progress", { value: job.share, "aria-label": t("Progress") }),
    element("p", { class: "encore-muted" }, t("Limits are under Settings, Encore. From a terminal:")),
    element("code", {}, `${command} stats`),
  ];
}

export function reportJob({ name, state, result, error }) {
  if (state === "failed") toast("error", error);
  if (state !== "done") return;
  const verified = t("{0} results are intact, and {1} damaged items were removed.", result.entries, result.damaged);
  toast("success", name === "verify" ? verified : t("Removed {0} results ({1}).", result.entries, size(result.bytes)));
}
