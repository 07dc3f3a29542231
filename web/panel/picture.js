// The thumbnail of a stored result.
import { api } from "../../../scripts/api.js";
import { element } from "../dom.js";

export function picture(key) {
  if (!key) return element("i", { class: "encore-picture pi pi-box", "aria-hidden": "true" });
  return element("img", { class: "encore-picture", src: api.apiURL(`/encore/thumbnail?key=${key}`), alt: "", loading: "lazy" });
}
