// What the inspector node shows: one sentence, and the rest folded away.
import { element, fact } from "../dom.js";
import { duration, size, t, say } from "../words.js";
import { detailsOf, labelOf, summaryOf } from "../outcomes.js";

export function inspectorView({ id, tab }) {
  const muted = (text) => element("p", { class: "encore-muted" }, text);
  if (!tab.run || !(id in tab.run.inspected)) return muted(t("Run the workflow to see the report."));
  const record = tab.nodes.get(tab.run.inspected[id]);
  if (!record || record.unseen) return muted(say(tab.run.unknown));
  if (record.outcome === "skipped" && !tab.run.over) return muted(t("Waiting for the run…"));
  const parts = Object.entries(record.parts).filter(([name]) => name !== "class");
  return [
    element("p", { class: "encore-lead" }, summaryOf(record)),
    muted([`${record.title} #${record.id}`, detailsOf(record)].filter(Boolean).join(" · ")),
    element(
      "details",
      {},
      element("summary", {}, t("Details")),
      fact(t("State"), labelOf(record)),
      record.size > 0 && fact(t("Size"), size(record.size)),
      record.build_seconds > 0 && fact(t("Time to make"), duration(record.build_seconds)),
      record.key && fact(t("Key"), element("code", {}, record.key)),
      parts.map(([name, part]) => fact(name, element("code", {}, part.slice(0, 16)))),
    ),
  ];
}
