// Requests to the daemon, and its clock.
import { $ } from "./dom.js";

// The admin token lasts as long as the browser's tab.
$("#token").onsubmit = (event) => {
  event.preventDefault();
  sessionStorage.setItem("token", $("#token input").value.trim());
  $("#token").reset();
  $("#token").hidden = true;
};

// A header holds bytes, and the daemon expects those of UTF-8.
const bearer = (token) => `Bearer ${String.fromCharCode(...new TextEncoder().encode(token))}`;

// clockOffset is how far the daemon's clock is ahead of the browser's. The Date header has only whole seconds.
let clockOffset = 0;
const leastOffset = 3000;

export const secondsSince = (time) => (Date.now() + clockOffset - Date.parse(time)) / 1000;

export async function get(path) {
  const token = sessionStorage.getItem("token");
  const headers = token ? { authorization: bearer(token) } : {};
  const response = await fetch(path, { headers, signal: AbortSignal.timeout(10_000) });
  const offset = Date.parse(response.headers.get("date")) - Date.now();
  clockOffset = Math.abs(offset) > leastOffset ? offset : 0;
  if (response.status === 401) {
    if (token === sessionStorage.getItem("token")) $("#token").hidden = false;
    throw new Error(token ? "The admin token is wrong." : "Enter the admin token above.");
  }
  const body = await response.json();
  if (!response.ok) throw new Error(body.message);
  return body;
}
