// A node's record in words. A run from before reasons had codes has only its state and an English reason.
import { element } from "./dom.js";
import { capitalised, say } from "./words.js";

export const outcomeOf = (record) => record.outcome ?? record.state;
export const summaryOf = (record) => (record.summary ? say(record.summary) : capitalised(record.reason));
export const detailsOf = (record) => capitalised(say("reason.clauses", { clauses: record.details ?? [] }));

export function labelOf(record) {
  const outcome = outcomeOf(record);
  return element("span", { class: `encore-state encore-${record.state}`, title: say(`meaning.${outcome}`) }, say(`label.${outcome}`));
}
