// Translation and number formats. A label's English text is its key in locales/<language>/main.json.
// Reasons have codes, and the other files in that folder word them.
import { api } from "../../scripts/api.js";
import { app } from "../../scripts/app.js";

let catalogues = {};
let reasons = {};

export async function loadWords() {
  const ours = api.fetchApi("/encore/words").then((response) => response.json());
  [catalogues, reasons] = await Promise.all([api.getCustomNodesI18n(), ours].map((words) => words.catch(() => ({}))));
}

const sentence = (code) => reasons[language()]?.[code] ?? reasons.en?.[code];

/** Put a reason into words, as cache_backend/reasons.py does. Takes a reason, or a code and its parameters. */
export function say(reason, given = {}) {
  const { code, parameters } = typeof reason === "string" ? { code: reason, parameters: given } : reason;
  const words = (parameters.count === 1 && sentence(`${code}.one`)) || (sentence(code) ?? code);
  return words.replace(/\{(\w+)(?::(\w+))?\}/g, (_, name, style) => place(parameters[name] ?? "", style));
}

function place(value, style) {
  if (!Array.isArray(value)) {
    if (style) return { seconds: duration, bytes: size, number: count }[style](value);
    return value.code ? say(value) : String(value);
  }
  const items = value.map((item) => place(item));
  if (style === "clauses") return items.join(sentence("list.clauses"));
  return [items.slice(0, -1).join(sentence("list.next")), items.at(-1)].filter(Boolean).join(sentence("list.last"));
}

const language = () => app.extensionManager.setting.get("Comfy.Locale") ?? "en";
const catalogue = () => catalogues[language()]?.encore ?? {};
const fill = (template, values) => template.replace(/\{(\d)\}/g, (_, at) => values[at]);

export const t = (text, ...values) => fill(catalogue()[text] ?? text, values);

export const capitalised = (text) => text.charAt(0).toUpperCase() + text.slice(1);

export function duration(seconds) {
  seconds = Math.max(seconds, 0);
  if (seconds < 0.9995) return `${Math.round(seconds * 1000)} ms`;
  if (seconds < 120) return `${seconds.toFixed(seconds < 9.95 ? 1 : 0)} s`;
  return seconds < 7200 ? `${Math.round(seconds / 60)} min` : `${(seconds / 3600).toFixed(1)} h`;
}

export function size(bytes) {
  const power = Math.min(Math.floor(Math.log10(Math.max(bytes, 1)) / 3), 4);
  return `${Number((bytes / 1000 ** power).toPrecision(3))} ${["B", "KB", "MB", "GB", "TB"][power]}`;
}

export const pixels = ([width, height]) => `${width} × ${height}`;

export const count = (number) => number.toLocaleString(language());

export function moment(seconds, style = { dateStyle: "medium", timeStyle: "short" }) {
  return new Date(seconds * 1000).toLocaleString(language(), style);
}
