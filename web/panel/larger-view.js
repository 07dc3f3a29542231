// One run of the gallery in a dialog: its pictures, and each result that it stored.
import { element, fact, iconButton } from "../dom.js";
import { count, duration, moment, pixels, size, t } from "../words.js";
import { picture } from "./picture.js";

function result(entry) {
  const isShared = size(entry.disk_size) !== size(entry.size);
  return element(
    "li",
    {},
    element("h3", {}, entry.title || entry.label || t("A result")),
    entry.title && entry.label && element("p", { class: "encore-muted" }, entry.label),
    entry.pixels && fact(t("Pixels"), pixels(entry.pixels)),
    entry.seed && fact(t("Seed"), element("code", {}, entry.seed)),
    fact(t("Size"), size(entry.size)),
    isShared && fact(t("Its share of the disk"), size(entry.disk_size), t("Data that several results have in common is stored once.")),
    fact(t("Time to make"), duration(entry.build_seconds)),
    fact(t("Times reused"), count(entry.hits)),
    entry.stale && element("p", { class: "encore-muted" }, t("A file that it was made from has changed since.")),
  );
}

export function showLarger(run, title) {
  const dialog = element(
    "dialog",
    {
      class: "encore-panel encore-larger",
      "aria-label": title,
      onclose: () => dialog.remove(),
      onclick: ({ target }) => target === dialog && dialog.close(),
      onkeydown: (event) => event.stopPropagation(),
    },
    element("header", {}, element("h2", { class: "encore-title" }, title), element("span", { class: "encore-muted" }, moment(run.created)), iconButton("times", t("Close"), () => dialog.close())),
    element("div", {}, run.picture && picture(run.picture), element("ul", {}, run.entries.map(result))),
  );
  document.body.append(dialog);
  dialog.showModal();
}
