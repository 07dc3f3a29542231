// Prune, verify, clear and reset, and the way to the command line.
import { button, element } from "../dom.js";
import { change, confirmed, toast } from "../server.js";
import { say, t } from "../words.js";

export function upkeep({ job, command }) {
  const busy = job?.state === "running";
  const action = (name, label, title, question) =>
    button(label, async () => busy || (question && !(await confirmed(label, question))) || change(name), { title, "aria-disabled": String(busy) });
  return [
    element(
      "div",
      { class: "encore-row" },
      action("prune", t("Tidy up"), t("Remove results that have expired, or were made from files that have since changed.")),
      action("verify", t("Verify"), t("Read every stored result, and remove any that is damaged.")),
      action("clear", t("Clear"), t("Remove every stored result."), t("Remove every stored result, pinned ones too?")),
      action("reset-counters", t("Reset counters"), t("The stored results stay."), t("Set every counter, and the time saved, to zero?")),
    ),
    busy && element("progress", { value: job.share, "aria-label": t("Progress") }),
    element("p", { class: "encore-muted" }, t("Limits are under Settings, Encore. From a terminal:")),
    element("code", {}, `${command} stats`),
  ];
}

/** A sentence for a job that has ended. Applying a limit that removed nothing needs none. */
export function jobResult({ name, state, result }) {
  if (state !== "done" || (name === "fit" && !result.entries)) return undefined;
  const code = { verify: "job.verified", fit: "job.fitted" }[name] ?? "job.removed";
  return say(code, { ...result, count: result.entries });
}

export function reportJob(job) {
  if (job.state === "failed") toast("error", say(job.reason));
  else if (jobResult(job)) toast("success", jobResult(job));
}
