// Encore's page in the host's settings dialog. The server's settings file is what counts.
import { app } from "../../scripts/app.js";
import { change, get } from "./server.js";

const RECHECK_MS = 300;
const DEFINITIONS = [
  ["persist", "Keep workflow results across restarts", true, "Upscales have their own switch, on the node."],
  ["max_size", "Most disk space to use", "20GB", "For example 20GB, 500 MiB or unlimited."],
  ["min_free", "Disk space to leave free", "5GB"],
  ["max_entries", "Most results to keep", "1000000"],
  ["ttl", "Keep unused results for", "7d", "For example 7d, 12 hours or never."],
  ["memory_size", "Most memory to use", "256MB"],
  ["trusted_packs", "Trusted node packs", "none", "Folder names, with commas between them."],
];

let saved; // what the server has; until it is known, changes are only the host replaying its own copy
const idOf = (name) => `Encore.${name}`;
const asText = (value) => (typeof value === "boolean" ? (value ? "on" : "off") : String(value));

export async function syncSettings() {
  const current = await get("settings").catch(() => undefined);
  if (!current) return;
  saved = {};
  for (const [name, , fallback] of DEFINITIONS) {
    const { text } = current[name];
    const value = typeof fallback === "boolean" ? /^(on|true|yes|1)$/i.test(text) : text;
    saved[name] = asText(value);
    const store = app.extensionManager.setting;
    if (store.get(idOf(name)) !== value) await store.set(idOf(name), value);
  }
}

async function save(name, value) {
  if (saved[name] === asText(value)) return;
  if (await change("settings", { name, value: asText(value).trim() || null })) saved[name] = asText(value);
  else await syncSettings();
}

/** A limit is saved only once it is whole: on the way to 200GB, "2GB" would evict most of a store. */
function whenTyped(name) {
  let timer;
  const settle = (value) => {
    const isTyping = document.activeElement?.id === idOf(name) && typeof value === "string";
    if (isTyping) timer = setTimeout(settle, RECHECK_MS, value);
    else save(name, value);
  };
  return (value) => {
    clearTimeout(timer);
    if (saved) settle(value);
  };
}

export const settings = DEFINITIONS.map(([name, label, defaultValue, tooltip], at) => ({
  id: idOf(name),
  category: ["Encore", "Cache", name],
  name: label,
  type: typeof defaultValue === "boolean" ? "boolean" : "text",
  defaultValue,
  tooltip,
  sortOrder: -at,
  onChange: whenTyped(name),
}));
