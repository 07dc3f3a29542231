// The stored results: search, sort, paging, pin and delete.
import { api } from "../../../scripts/api.js";
import { button, element, iconButton } from "../dom.js";
import { change } from "../server.js";
import { duration, moment, size, t } from "../words.js";

const PAGE = 20;

function row({ key, label, pinned, stale, thumbnail, ...entry }) {
  const src = api.apiURL(`/encore/thumbnail?key=${key}`);
  const facts = [size(entry.size), duration(entry.build_seconds), t("hits: {0}", entry.hits), stale && t("stale")];
  return element(
    "li",
    { class: "encore-entry" },
    thumbnail ? element("img", { src, alt: "", loading: "lazy" }) : element("i", { class: "pi pi-box", "aria-hidden": "true" }),
    element(
      "div",
      { title: `${label}\n${moment(entry.used)}` },
      element("div", { class: "encore-title" }, label),
      element("div", { class: "encore-muted" }, facts.filter(Boolean).join(" · ")),
    ),
    iconButton("thumbtack", t("Pin"), () => change("pin", { key, pinned: !pinned }), { "aria-pressed": String(pinned), "data-focus": `pin ${key}` }),
    iconButton("trash", t("Delete"), () => change("delete", { key }), { "data-focus": `delete ${key}` }),
  );
}

export class Entries {
  query = { search: "", sort: "used", offset: 0, limit: PAGE };

  constructor(refresh) {
    this.ask = (news) => (Object.assign(this.query, { offset: 0 }, news), refresh());
    this.search = element("input", {
      type: "search",
      placeholder: t("Search"),
      "aria-label": t("Search"),
      oninput: ({ target }) => this.ask({ search: target.value }),
    });
    const orders = { used: t("Last used"), size: t("Largest"), hits: t("Most hits"), cost: t("Costliest") };
    const sort = element(
      "select",
      { "aria-label": t("Sort"), onchange: ({ target }) => this.ask({ sort: target.value }) },
      Object.entries(orders).map(([value, label]) => element("option", { value }, label)),
    );
    this.controls = element("div", { class: "encore-row" }, this.search, sort);
  }

  view({ entries, more, private: isPrivate, offset, search }) {
    this.search.hidden = isPrivate;
    const turn = (label, by, disabled) => button(label, () => this.ask({ offset: offset + by }), { disabled });
    return [
      element("ul", {}, entries.map(row)),
      !entries.length && element("p", { class: "encore-muted" }, search ? t("Nothing matches.") : t("Nothing is stored yet.")),
      (more || offset > 0) &&
        element("div", { class: "encore-row" }, turn(t("Previous"), -PAGE, !offset), turn(t("Next"), PAGE, !more), t("Page {0}", offset / PAGE + 1)),
    ];
  }
}
