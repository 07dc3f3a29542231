// Encore's page in the host's settings dialog. The values and their defaults live on the server alone,
// so each field is Encore's own element, and the host keeps no copy.
import { button, element } from "./dom.js";
import { Refusal, change, get, post } from "./server.js";
import { say, t } from "./words.js";

const FIELDS = [
  ["persist", "Keep workflow results across restarts", "Upscales have their own switch, on the node."],
  ["resume", "Jobs that a crash left unfinished"],
  ["max_size", "Most disk space to use", "For example 20GB, 500 MiB or unlimited."],
  ["min_free", "Disk space to leave free"],
  ["max_entries", "Most results to keep"],
  ["ttl", "Keep unused results for", "For example 7 days, 3 months or forever."],
  ["memory_size", "Most memory to use"],
  ["always_run", "Nodes that always run", "Node types or pack folders, with commas between them. Their results are never reused."],
];

let current = {};

export async function loadSettings() {
  current = await get("settings").catch(() => current);
}

export const alwaysRun = () => current.always_run?.value ?? [];

export async function setAlwaysRun(name, isListed) {
  await loadSettings();
  const names = [...alwaysRun().filter((other) => other !== name), ...(isListed ? [name] : [])];
  const answer = await change("settings", { name: "always_run", value: names.join(", ") || null });
  current = answer ?? current;
  return Boolean(answer);
}

function control(name, label, save) {
  const { text, value, choices, variable } = current[name];
  const common = { "aria-label": label, disabled: Boolean(variable) };
  if (typeof value === "boolean") {
    return element("input", { ...common, type: "checkbox", role: "switch", checked: value, onchange: ({ target }) => save(target.checked ? "on" : "off") });
  }
  if (choices.length) {
    const options = choices.map((choice) => element("option", { value: choice, selected: choice === value }, say(`setting.${name}.${choice}`)));
    return element("select", { ...common, onchange: ({ target }) => save(target.value) }, options);
  }
  // A limit is saved only once it is whole: on the way to 200GB, "2GB" would evict most of a store.
  const input = element("input", { ...common, type: "text", value: text });
  const commit = () => {
    const isList = Array.isArray(value);
    if (!input.value.trim() && !isList) input.value = current[name].text; // an empty field asks for nothing
    if (input.value.trim() !== current[name].text) save(input.value.trim() || null);
  };
  input.addEventListener("keydown", ({ key, isComposing }) => {
    if (key === "Enter" && !isComposing) commit();
    if (key === "Escape") input.value = current[name].text;
  });
  input.addEventListener("blur", () => document.hasFocus() && commit()); // not when the user only looks at another window
  return input;
}

function field(name, label) {
  const row = element("div", { class: "encore-row" });
  const note = element("p", { role: "status" });
  const tell = (text, isRefusal = false) => {
    note.textContent = text;
    note.className = isRefusal ? "encore-refusal" : "encore-muted";
  };
  const reset = button("", () => save(null));
  const showReset = () => {
    const { origin, default: usual, variable, choices, value } = current[name];
    reset.hidden = Boolean(variable) || origin === "default" || choices.length > 0 || typeof value === "boolean";
    reset.textContent = t("Reset to {0}", usual);
  };
  const draw = () => {
    row.replaceChildren(reset, control(name, label, save));
    showReset();
    if (current[name].variable) tell(t("Set by the environment variable {0}.", current[name].variable));
  };
  async function save(value) {
    try {
      current = await post("settings", { name, value });
      value === null ? draw() : showReset();
      tell(t("Saved."));
    } catch (error) {
      tell(error instanceof Refusal && error.reason ? t("Not saved: {0}.", say(error.reason)) : error.message, true);
    }
  }
  get("settings").then((answer) => ((current = answer), draw()), (error) => tell(error.message, true));
  return element("div", { class: "encore-setting" }, row, note);
}

export const settings = FIELDS.map(([name, label, tooltip], at) => ({
  id: `Encore.${name}`,
  category: ["Encore", "Cache", name],
  name: label,
  type: (shownLabel) => field(name, shownLabel),
  defaultValue: "",
  tooltip,
  sortOrder: -at,
}));
