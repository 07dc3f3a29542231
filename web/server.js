// Calls to Encore's routes.
import { api } from "../../scripts/api.js";
import { app } from "../../scripts/app.js";
import { capitalised, say } from "./words.js";

/** The server's answer that it will not do something. Its message is in the user's language. */
export class Refusal extends Error {
  constructor({ error, reason }) {
    super(reason ? capitalised(say(reason)) : error);
    this.reason = reason;
  }
}

async function answer(request) {
  const response = await request;
  const body = await response.json();
  if (!response.ok) throw new Refusal(body);
  return body;
}

export const get = (name, query = {}) => answer(api.fetchApi(`/encore/${name}?${new URLSearchParams(query)}`));

/** With `keepalive`, a request outlives the page that sent it. */
export function post(name, body = {}, keepalive = false) {
  const headers = { "Content-Type": "application/json" };
  return answer(api.fetchApi(`/encore/${name}`, { method: "POST", headers, body: JSON.stringify(body), keepalive }));
}

export function toast(severity, detail) {
  app.extensionManager.toast.add({ severity, summary: "Encore", detail, life: 6000 });
}

/** Resolves to the answer, or to nothing once the user has been told why it failed. */
export const change = (name, body) => post(name, body).catch((error) => toast("error", error.message));

export const confirmed = (title, message) => app.extensionManager.dialog.confirm({ title, message });
