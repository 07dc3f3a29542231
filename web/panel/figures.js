// The sections that show numbers.
import { element } from "../dom.js";
import { count, duration, moment, size, t, translate } from "../words.js";

const MODES = { ram: "RAM pressure", classic: "classic", lru: "LRU", none: "none" };

function bar(share) {
  const filled = element("div", { style: `width: ${Math.min(share || 0, 1) * 100}%` });
  return element("div", { class: "encore-bar", "aria-hidden": "true" }, filled);
}

const fact = (label, value, share) =>
  element(
    "div",
    { class: "encore-fact" },
    element("span", {}, label),
    element("span", {}, value),
    share !== undefined && bar(share),
  );

function remoteState({ remote, remote_hits }) {
  if (remote.failure) return element("b", { class: "encore-warning" }, translate(remote.failure));
  return `${remote.read_only ? t("read-only") : t("connected")} · ${t("hits: {0}", remote_hits)}`;
}

export function headline(stats) {
  const big = (value, label) => element("div", {}, element("strong", {}, value), label);
  const rate = stats.lookups ? `${Math.round((100 * stats.validated_hits) / stats.lookups)}%` : "–";
  const used = stats.max_size ? `${size(stats.bytes)} / ${size(stats.max_size)}` : size(stats.bytes);
  return [
    element("div", { class: "encore-headline" }, big(duration(stats.saved_seconds), t("time saved")), big(rate, t("validated hits"))),
    fact(t("On disk"), used, stats.max_size ? stats.bytes / stats.max_size : undefined),
    stats.remote && fact(t("Shared tier"), remoteState(stats)),
  ];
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
  const step = (label, name) => fact(label, count(stats[name]), stats[name] / stats.lookups);
  return [
    step(t("Lookups"), "lookups"),
    step(t("Found in the index"), "index_hits"),
    step(t("Found on disk"), "file_hits"),
    step(t("Validated"), "validated_hits"),
    fact(t("Corrupted"), count(stats.corrupted)),
    fact(t("Failed writes"), count(stats.write_failures)),
    fact(t("Wrong results"), t("{0} in {1} audited", count(stats.wrong_results), count(stats.audited))),
  ];
}

export function memory(stats) {
  return [
    fact(t("ComfyUI's cache"), t(MODES[stats.host_cache])),
    fact(t("Free RAM"), size(stats.ram_free)),
    fact(t("RAM headroom"), size(stats.ram_headroom)),
    fact(t("Encore in memory"), `${size(stats.memory_bytes)} / ${size(stats.memory_size)}`),
  ];
}
