// The sidebar tab. It fetches when the server says that something changed, and only while open.
import { api } from "../../../scripts/api.js";
import { element, refill } from "../dom.js";
import { Unfinished } from "../resume.js";
import { Refusal, get } from "../server.js";
import { t } from "../words.js";
import { funnel, headline, memory, savedByDay, welcome } from "./figures.js";
import { Gallery } from "./gallery.js";
import { notices, tritonTip } from "./notices.js";
import { Runs } from "./runs.js";
import { upkeep } from "./upkeep.js";

export class Panel {
  #listening = new AbortController();
  #sections = new Map();
  #offline = element("p", { class: "encore-notice", role: "status" });
  #unfinished = new Unfinished();
  #runs = new Runs();
  #gallery = new Gallery(() => this.refresh());
  #command;
  #loading = false;
  #outdated = false;

  constructor(container) {
    this.container = container;
    const section = (name, title, ...fixed) => {
      const body = element("div");
      const root = element("section", { "data-section": name, hidden: true }, title && element("h3", {}, title), fixed, body);
      this.#sections.set(name, { root, body });
      return root;
    };
    this.root = element(
      "div",
      // The canvas's shortcuts must not take the keys that work the panel.
      { class: "encore-panel", onkeydown: (event) => event.ctrlKey || event.metaKey || event.stopPropagation() },
      element("h2", {}, "Encore"),
      this.#offline,
      section("notices"),
      this.#unfinished.root,
      section("headline"),
      section("welcome"),
      section("last", t("Last run")),
      section("gallery", t("Stored results"), this.#gallery.controls),
      section("tip"),
      element(
        "details",
        { class: "encore-details" },
        element("summary", {}, t("Details")),
        section("runs", t("Recent runs")),
        section("days", t("Time saved per day")),
        section("funnel", t("From lookup to hit")),
        section("memory", t("Memory")),
        section("upkeep", t("Upkeep")),
      ),
    );
    container.replaceChildren(this.root);
    const { signal } = this.#listening;
    const on = (name, listener) => {
      api.addEventListener(name, listener);
      signal.addEventListener("abort", () => api.removeEventListener(name, listener));
    };
    on("encore.changed", () => this.refresh());
    on("reconnected", () => this.refresh());
    on("reconnecting", () => this.#showOffline());
    on("encore.job", ({ detail }) => this.#show("upkeep", upkeep, { job: detail, command: this.#command }));
    window.addEventListener("pagehide", () => this.#gallery.close(), { signal });
    this.refresh();
  }

  close() {
    this.#listening.abort();
    this.#gallery.close();
  }

  /** News that arrives during a fetch leads to one more fetch, not to one each. */
  async refresh() {
    this.#outdated = true;
    if (this.#loading) return;
    this.#loading = true;
    while (this.#outdated && !this.#listening.signal.aborted) {
      this.#outdated = false;
      this.#unfinished.refresh();
      const asked = this.#gallery.state;
      const requests = [get("stats"), get("runs", { client: api.clientId ?? "" }), get("gallery", this.#gallery.query)];
      const answers = await Promise.all(requests).catch((error) => this.#showOffline(error instanceof Refusal ? error.message : undefined));
      if (answers) this.#render(answers[0], answers[1].runs, { ...answers[2], ...asked });
    }
    this.#loading = false;
  }

  #render(stats, runs, page) {
    const [lastRun] = runs;
    const isEmpty = !lastRun && !stats.entries;
    this.#offline.textContent = "";
    this.root.classList.remove("encore-offline");
    this.#command = stats.command;
    this.#show("notices", notices, { stats, lastRun });
    this.#show("headline", headline, stats, !isEmpty || stats.saved_seconds > 0);
    this.#show("welcome", welcome, null, isEmpty);
    this.#show("last", (run) => this.#runs.last(run), lastRun, Boolean(lastRun));
    this.#show("gallery", (data) => this.#gallery.view(data), page, !isEmpty);
    this.#show("tip", tritonTip, null, stats.triton_would_help);
    this.#show("runs", (data) => this.#runs.recent(data), runs);
    this.#show("days", savedByDay, stats.saved_by_day);
    this.#show("funnel", funnel, stats);
    this.#show("memory", memory, stats);
    this.#show("upkeep", upkeep, { job: stats.job, command: stats.command });
  }

  #show(name, view, data, isShown = true) {
    const section = this.#sections.get(name);
    const shown = JSON.stringify(data);
    if (shown !== section.shown) refill(section.body, view(data));
    section.shown = shown;
    section.root.hidden = !isShown;
  }

  #showOffline(reason = t("No connection to ComfyUI. These figures may be out of date.")) {
    this.#offline.textContent = reason;
    this.root.classList.add("encore-offline");
  }
}
