// The sections that show numbers.
import { button, element, fact } from "../dom.js";
import { openFirstUpscale } from "../example.js";
import { count, duration, moment, size, t } from "../words.js";

function bar(share) {
  const filled = element("div", { style: `width: ${Math.min(share || 0, 1) * 100}%` });
  return element("div", { class: "encore-bar", "aria-hidden": "true" }, filled);
}

export function welcome() {
  return element(
    "div",
    { class: "encore-welcome" },
    element("p", { class: "encore-lead" }, t("Encore keeps what your workflows make, so that nothing has to be made twice.")),
    element("p", { class: "encore-muted" }, t("Run any workflow as usual. When you come back to a seed, a prompt or a photo, even after a restart, the result comes from disk.")),
    button(t("Open “First upscale”"), openFirstUpscale, { class: "encore-primary" }),
  );
}

export function headline({ saved_seconds, bytes, max_size }) {
  const big = (value, label, ...more) => element("div", {}, element("strong", {}, value), element("span", { class: "encore-muted" }, label), more);
  return element(
    "div",
    { class: "encore-headline" },
    big(saved_seconds > 0 ? duration(saved_seconds) : "0 s", t("time saved")),
    max_size ? big(size(bytes), t("of {0} on disk", size(max_size)), bar(bytes / max_size)) : big(size(bytes), t("on disk")),
  );
}

export function savedByDay(days) {
  const entries = Object.entries(days);
  const most = Math.max(...Object.values(days));
  if (most <= 0) return element("p", { class: "encore-muted" }, t("Nothing was reused in the last two weeks."));
  const date = (day) => moment(new Date(`${day}T12:00`) / 1000, { month: "short", day: "numeric" });
  const columns = entries.map(([day, saved]) => {
    const label = `${date(day)}: ${duration(saved)}`;
    const height = `height: ${(Math.max(saved, 0) / most) * 100}%`;
    return element("div", { role: "img", title: label, "aria-label": label }, element("div", { style: height }));
  });
  return [
    element("p", { class: "encore-muted" }, t("Best day: {0}", duration(most))),
    element("div", { class: "encore-plot" }, columns),
    fact(date(entries[0][0]), t("today")),
  ];
}

export function funnel(stats) {
  const step = (name, label, tooltip) => [fact(label, count(stats[name]), tooltip), bar(stats[name] / stats.lookups)];
  const { remote } = stats;
  return [
    step("lookups", t("Lookups"), t("How often Encore looked for a result that was worth keeping.")),
    step("index_hits", t("Found in the index"), t("Of those, how many it had on its list.")),
    step("file_hits", t("Found on disk"), t("Of those, how many still had their files.")),
    step("validated_hits", t("Validated"), t("Of those, how many had the right checksum, and were reused.")),
    fact(t("Removed to make room"), count(stats.evicted), t("Results that went to keep a limit, or because they were unused for too long.")),
    fact(t("Corrupted"), count(stats.corrupted), t("Results that were found damaged. They were made again.")),
    fact(t("Failed writes"), count(stats.write_failures), t("Results that the disk did not take.")),
    fact(t("Wrong results"), t("{0} in {1} audited", count(stats.wrong_results), count(stats.audited)), t("With the audit setting on, some hits are made again and compared.")),
    remote && fact(t("From the shared store"), count(stats.remote_hits), remote.read_only ? t("This computer only reads from it.") : t("Results that another computer made.")),
  ];
}

export function memory(stats) {
  const modes = { ram: t("RAM pressure"), classic: t("classic"), lru: t("LRU"), none: t("none") };
  return [
    fact(t("ComfyUI's cache"), modes[stats.host_cache], t("How ComfyUI decides what to keep in memory. Its --cache flags set this.")),
    fact(t("Free RAM"), size(stats.ram_free), t("Memory that no program is using now.")),
    fact(t("RAM headroom"), size(stats.ram_headroom), t("With less free memory than this, ComfyUI and Encore let go of what they hold.")),
    fact(t("Encore in memory"), `${size(stats.memory_bytes)} / ${size(stats.memory_size)}`, t("Small results that were used lately, and results on their way to the disk.")),
  ];
}
