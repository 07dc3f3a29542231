// The sidebar tab. It fetches when the server says that something changed, and only while open.
import { api } from "../../../scripts/api.js";
import { element, refill } from "../dom.js";
import { Refusal, get } from "../server.js";
import { t, translate } from "../words.js";
import { Entries } from "./entries.js";
import { funnel, headline, memory, savedByDay } from "./figures.js";
import { Runs } from "./runs.js";
import { reportJob, upkeep } from "./upkeep.js";

export class Panel {
  #listening = new AbortController();
  #sections = new Map();
  #notice = element("p", { class: "encore-notice", role: "status" });
  #runs = new Runs();
  #entries = new Entries(() => this.refresh());
  #loading = false;
  #outdated = false;

  constructor(container) {
    this.container = container;
    const section = (name, title, ...fixed) => {
      this.#sections.set(name, { body: element("div") });
      const heading = title && element("h3", {}, title);
      return element("section", { "data-section": name }, heading, fixed, this.#sections.get(name).body);
    };
    this.root = element(
      "div",
      // The canvas's shortcuts must not take the keys that work the panel.
      { class: "encore-panel", onkeydown: (event) => event.ctrlKey || event.metaKey || event.stopPropagation() },
      element("h2", {}, "Encore"),
      this.#notice,
      section("headline"),
      section("runs", t("Last runs")),
      section("days", t("Time saved per day")),
      section("funnel", t("From lookup to hit")),
      section("memory", t("Memory")),
      section("entries", t("Stored results"), this.#entries.controls),
      section("upkeep", t("Upkeep")),
    );
    container.replaceChildren(this.root);
    const on = (name, listener) => {
      api.addEventListener(name, listener);
      this.#listening.signal.addEventListener("abort", () => api.removeEventListener(name, listener));
    };
    on("encore.changed", () => this.refresh());
    on("reconnected", () => this.refresh());
    on("reconnecting", () => this.#showOffline());
    on("encore.job", ({ detail }) => {
      this.#show("upkeep", upkeep, { job: detail, command: this.command });
      reportJob(detail);
    });
    this.refresh();
  }

  close() {
    this.#listening.abort();
  }

  /** News that arrives during a fetch leads to one more fetch, not to one each. */
  async refresh() {
    this.#outdated = true;
    if (this.#loading) return;
    this.#loading = true;
    while (this.#outdated && !this.#listening.signal.aborted) {
      this.#outdated = false;
      try {
        const runs = get("runs", { client: api.clientId ?? "" });
        this.#render(...(await Promise.all([get("stats"), runs, get("entries", this.#entries.query)])));
      } catch (error) {
        this.#showOffline(error instanceof Refusal ? error.message : undefined);
      }
    }
    this.#loading = false;
  }

  #render(stats, { runs }, page) {
    const off = stats.obstacle ?? "it is switched off in the settings";
    this.#notice.textContent = stats.persist ? "" : t("Only upscales are kept, because {0}.", translate(off));
    this.root.classList.remove("encore-offline");
    this.command = stats.command;
    this.#show("headline", headline, stats);
    this.#show("runs", (data) => this.#runs.view(data), runs);
    this.#show("days", savedByDay, stats.saved_by_day);
    this.#show("funnel", funnel, stats);
    this.#show("memory", memory, stats);
    this.#show("entries", (data) => this.#entries.view(data), { ...page, ...this.#entries.query });
    this.#show("upkeep", upkeep, { job: stats.job, command: stats.command });
  }

  #show(name, view, data) {
    const section = this.#sections.get(name);
    const shown = JSON.stringify(data);
    if (shown !== section.shown) refill(section.body, view(data));
    section.shown = shown;
  }

  #showOffline(reason = t("No connection to ComfyUI. These figures may be out of date.")) {
    this.#notice.textContent = reason;
    this.root.classList.add("encore-offline");
  }
}
