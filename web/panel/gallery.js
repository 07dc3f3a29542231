// The stored results, a card for each run: search, sort, paging, pin, and delete with undo.
import { button, element, iconButton } from "../dom.js";
import { change, confirmed, post } from "../server.js";
import { moment, pixels, say, size, t } from "../words.js";
import { showLarger } from "./larger-view.js";
import { picture } from "./picture.js";

const PAGE = 24;
const UNDO_MS = 10_000;

const keysOf = (run) => run.entries.map(({ key }) => key);
const titleOf = (run) => run.workflow || run.entries[0].title || run.entries[0].label || t("A result");

export class Gallery {
  query = { search: "", sort: "new", pinned: false, offset: 0, limit: PAGE };
  #deleting = new Map(); // runs whose deletion can still be undone, or is under way
  #refresh;

  constructor(refresh) {
    this.#refresh = refresh;
    const label = t("Search workflow, node, file or seed");
    this.search = element("input", { type: "search", placeholder: label, "aria-label": label, oninput: ({ target }) => this.#ask({ search: target.value }) });
    const orders = { new: t("Newest"), size: t("Largest"), hits: t("Most reused"), cost: t("Slowest to make") };
    const sort = element(
      "select",
      { "aria-label": t("Sort"), onchange: ({ target }) => this.#ask({ sort: target.value }) },
      Object.entries(orders).map(([value, label]) => element("option", { value }, label)),
    );
    const pinned = button(t("Pinned only"), () => (this.#ask({ pinned: !this.query.pinned }), (pinned.ariaPressed = String(this.query.pinned))), { "aria-pressed": "false" });
    this.controls = element("div", { class: "encore-row" }, this.search, sort, pinned);
  }

  /** What the view depends on, beside the server's answer. */
  get state() {
    return { ...this.query, deleting: [...this.#deleting.keys()] };
  }

  view({ runs, more, total, bytes, unfinished_bytes, private: isPrivate, offset, search, pinned }) {
    this.search.hidden = isPrivate;
    if (!runs.length && offset > 0) this.#ask({ offset: offset - PAGE }); // the last page has been emptied
    const turn = (label, by, disabled) => button(label, () => this.#ask({ offset: offset + by }), { disabled });
    const isFiltered = search.trim() || pinned;
    const summary = isFiltered ? say("gallery.matches", { count: total }) : say("gallery.total", { count: total, bytes });
    return [
      element("p", { class: "encore-muted encore-total" }, total ? summary : isFiltered ? t("Nothing matches.") : t("Nothing is stored yet.")),
      !isFiltered && unfinished_bytes > 0 && element("p", { class: "encore-muted" }, say("gallery.unfinished", { bytes: unfinished_bytes })),
      element("ul", { class: "encore-gallery" }, runs.map((run) => (this.#deleting.has(run.id) ? this.#deleted(run) : this.#card(run)))),
      (more || offset > 0) &&
        element("div", { class: "encore-row" }, turn(t("Previous"), -PAGE, !offset), turn(t("Next"), PAGE, !more), t("Page {0}", offset / PAGE + 1)),
    ];
  }

  /** The panel is closing, and with it the chance to undo. */
  close() {
    for (const { finish } of this.#deleting.values()) finish();
  }

  #ask(news) {
    Object.assign(this.query, { offset: 0 }, news);
    this.#refresh();
  }

  #card(run) {
    const facts = [run.pixels && pixels(run.pixels), size(run.disk_size)].filter(Boolean).join(" · ");
    const muted = (text) => text && element("span", { class: "encore-muted encore-title", title: text }, text);
    const pin = () => change("pin", { keys: keysOf(run), pinned: !run.pinned });
    return element(
      "li",
      { class: "encore-card" },
      element(
        "button",
        { type: "button", "data-focus": `open ${run.id}`, onclick: () => showLarger(run, titleOf(run)) },
        picture(run.picture),
        element("span", { class: "encore-title", title: titleOf(run) }, titleOf(run)),
        muted(moment(run.created, { month: "short", day: "numeric", hour: "numeric", minute: "2-digit" })),
        muted(facts),
        muted(run.seed && t("Seed {0}", run.seed)),
      ),
      element(
        "div",
        {},
        iconButton("trash", t("Delete"), (event) => event.detail > 1 || this.#delete(run), { "data-focus": `delete ${run.id}` }),
        iconButton("thumbtack", t("Pin"), pin, { "aria-pressed": String(run.pinned), title: t("A pinned result is never removed by itself."), "data-focus": `pin ${run.id}` }),
      ),
    );
  }

  /** It stays in the card's place, so that the second half of a double click meets no other card. */
  #deleted(run) {
    const undo = () => this.#deleting.get(run.id)?.undo();
    return element("li", { class: "encore-card encore-deleted" }, element("span", { role: "status" }, t("Deleted")), button(t("Undo"), undo, { "data-focus": `delete ${run.id}` }));
  }

  async #delete(run) {
    if (run.pinned && !(await confirmed(t("Delete a pinned result?"), t("“{0}” is pinned. Delete it all the same?", titleOf(run))))) return;
    let isSettled = false;
    const settle = (action) => async () => {
      if (isSettled) return;
      isSettled = true;
      await action();
      this.#deleting.delete(run.id);
      this.#refresh();
    };
    const finish = settle(() => post("delete", { keys: keysOf(run) }, true).catch(() => {})); // on failure, the card is back
    this.#deleting.set(run.id, { finish, undo: settle(() => {}) });
    setTimeout(finish, UNDO_MS);
    this.#refresh();
  }
}
