// Calls to Encore's routes.
import { api } from "../../scripts/api.js";
import { app } from "../../scripts/app.js";

export class Refusal extends Error {}

async function answer(request) {
  const response = await request;
  const body = await response.json();
  if (!response.ok) throw new Refusal(body.error);
  return body;
}

export const get = (name, query = {}) =>
  answer(api.fetchApi(`/encore/${name}?${new URLSearchParams(query)}`));

export function toast(severity, detail) {
  app.extensionManager.toast.add({ severity, summary: "Encore", detail, life: 6000 });
}

/** Resolves to the answer, or to nothing once the user has been told why it failed. */
export function change(name, body = {}) {
  const headers = { "Content-Type": "application/json" };
  const request = api.fetchApi(`/encore/${name}`, { method: "POST", headers, body: JSON.stringify(body) });
  return answer(request).catch((error) => toast("error", error.message));
}

export const confirmed = (title, message) => app.extensionManager.dialog.confirm({ title, message });
