// The GraphQL editor. Whatever comes from the daemon is set as textContent, never as markup.
// Its text is kept in the page's address alone, so that no other project at the same port can show it.
"use strict";

const $ = (selector) => document.querySelector(selector);
const endpoint = location.origin + location.pathname;
const query = $("#query");
const variables = $("#variables");

function element(tag, text, ...children) {
  const made = Object.assign(document.createElement(tag), { textContent: text });
  made.append(...children);
  return made;
}

// Requests and answers stay text, since JSON.parse would round long numbers.
function requestText(text, operationName, variablesText) {
  return `{"query":${JSON.stringify(text)},"operationName":${JSON.stringify(operationName)},"variables":${variablesText}}`;
}

function post(body, signal) {
  return fetch(endpoint, { method: "POST", headers: { "content-type": "application/json" }, body, signal });
}

function indent(json) {
  let depth = 0;
  const newLine = () => "\n" + "  ".repeat(depth);
  return json.replace(/"[^"\\]*(?:\\.[^"\\]*)*"|\{\}|\[\]|[{}[\],:]/g, (token) => {
    if (token === "{" || token === "[") {
      depth++;
      return token + newLine();
    }
    if (token === "}" || token === "]") {
      depth--;
      return newLine() + token;
    }
    return token === "," ? token + newLine() : token === ":" ? ": " : token;
  });
}

// Reading the query

const tokenPattern = /"""[^]*?"""|"(?:[^"\\\n]|\\.)*"|#.*|[$@]?[\w.-]+|[{}()[\]:]/g;
const tokensOf = (text) => [...text.matchAll(tokenPattern)].filter(([token]) => !token.startsWith("#"));

// operationAt returns the kind and name of the operation that the cursor is in, or is nearest to.
function operationAt(text, cursor) {
  const operations = [];
  let depth = 0;
  let words = [];
  for (const { 0: token, index } of tokensOf(text)) {
    if ("{([".includes(token)) {
      depth++;
    } else if ("})]".includes(token)) {
      depth--;
    } else if (depth === 0 && !token.startsWith("@")) {
      words.push(token);
    }
    if (token === "}" && depth === 0) {
      if (words[0] !== "fragment") operations.push({ kind: words[0], name: words[1], end: index + 1 });
      words = [];
    }
  }
  return operations.find(({ end }) => cursor <= end) ?? operations.at(-1) ?? {};
}

// The schema

let types = new Map();
const typeOf = (member) => types.get(unwrap(member?.type)?.name);
const unwrap = (type) => (type?.ofType ? unwrap(type.ofType) : type);
const membersOf = (type) => type?.fields ?? type?.inputFields ?? type?.enumValues ?? [];
const spell = ({ kind, name, ofType }) => name ?? (kind === "LIST" ? `[${spell(ofType)}]` : `${spell(ofType)}!`);

const introspection = `
  { __schema { types { name fields { name description type { ...type } args { ...input } } inputFields { ...input } enumValues { name } } } }
  fragment input on __InputValue { name description type { ...type } }
  fragment type on __Type { kind name ofType { kind name ofType { kind name ofType { kind name } } } }`;

async function loadSchema() {
  try {
    const { data, errors } = await (await post(requestText(introspection, null, "{}"))).json();
    if (errors) throw new Error(errors[0].message);
    types = new Map(data.__schema.types.map((type) => [type.name, type]));
    $("#schema").replaceChildren(...membersOf(types.get("query_root")).map(describe));
  } catch (error) {
    $("#schema").textContent = error.message;
    setTimeout(loadSchema, 5000);
  }
}

// describe shows a member, whose parts are made when it is first opened, since types lead back to themselves.
function describe(member) {
  const title = [member.name, element("span", member.type ? `: ${spell(member.type)}` : "")];
  const parts = membersOf(typeOf(member));
  if (parts.length === 0 && !member.description && !member.args?.length) return element("div", "", ...title);
  const details = element("details", "", element("summary", "", ...title));
  details.addEventListener("toggle", () => {
    if (member.description) details.append(element("p", member.description));
    if (member.args?.length) details.append(element("details", "", element("summary", "(arguments)"), ...member.args.map(describe)));
    details.append(...parts.map(describe));
  }, { once: true });
  return details;
}

// Suggestions

// choicesAfter returns the members that may follow some text. It keeps a frame for each open bracket.
function choicesAfter(text) {
  const root = { type: { name: "query_root" } };
  const frames = [{ members: [], current: root }];
  let previous = "";
  for (const [token] of tokensOf(text)) {
    const frame = frames.at(-1);
    if (token === "{") {
      frames.push({ members: membersOf(typeOf(frame.current)), inArguments: frame.inArguments });
    } else if (token === "(") {
      frames.push({ members: frame.current?.args ?? [], inArguments: true });
    } else if (token === "[") {
      frames.push({ ...frame, inList: true });
    } else if ("})]".includes(token)) {
      if (frames.length > 1) frames.pop();
      frames.at(-1).atValue = frames.at(-1).inList;
      if (frames.length === 1) frames[0].current = root;
    } else if (token === ":") {
      frame.atValue = frame.inArguments;
    } else if (frame.atValue) {
      frame.atValue = frame.inList;
    } else if (previous === "on" && !frame.inArguments) {
      frame.current = { type: { name: token } };
    } else if (frames.length > 1) {
      frame.current = frame.members.find(({ name }) => name === token);
    }
    previous = token;
  }
  const frame = frames.at(-1);
  return frame.atValue ? (typeOf(frame.current)?.enumValues ?? []) : frame.members;
}

const wordBeforeCursor = () => query.value.slice(0, query.selectionStart).slice(-256).match(/\w*$/)[0];

function suggest() {
  const word = wordBeforeCursor();
  const start = query.selectionStart - word.length;
  const choices = choicesAfter(query.value.slice(0, start)).filter(({ name }) => name.startsWith(word) && name !== word);
  $("#suggestions").replaceChildren(...choices.slice(0, 50).map(({ name }) => {
    const button = element("button", name);
    button.tabIndex = -1;
    button.onclick = () => {
      query.focus();
      query.setRangeText(name, start, start + word.length, "end");
      suggest();
    };
    return button;
  }));
}

// Running

let running = null;

function show(state, json) {
  $("#state").textContent = state;
  if (json !== undefined) $("#answer").textContent = indent(json);
}

async function ask(request, signal) {
  const began = performance.now();
  const answer = await (await post(request, signal)).text();
  show(`${Math.round(performance.now() - began)} ms`, answer);
}

function subscribe(request, signal) {
  const socket = new WebSocket(endpoint.replace(/^http/, "ws"), "graphql-transport-ws");
  socket.onopen = () => socket.send(`{"type":"connection_init"}`);
  signal.onabort = () => socket.close();
  return new Promise((resolve, reject) => {
    socket.onclose = ({ reason }) => reject(new Error(reason || "The connection has closed."));
    socket.onmessage = ({ data }) => {
      const { type } = JSON.parse(data);
      const payload = data.slice(data.indexOf(`"payload":`) + `"payload":`.length, -1);
      if (type === "connection_ack") socket.send(`{"type":"subscribe","id":"1","payload":${request}}`);
      if (type === "ping") socket.send(`{"type":"pong"}`);
      if (type === "next") show(`Live, last changed ${new Date().toLocaleTimeString()}`, payload);
      if (type === "error") show("Refused", payload);
      if (type === "error" || type === "complete") resolve();
    };
  });
}

async function runOrStop() {
  if (running) return running.abort();
  running = new AbortController();
  $("#run").textContent = "Stop";
  show("Running");
  remember();
  try {
    const variablesText = variables.value.trim() || "{}";
    JSON.parse(variablesText); // for its error
    const { kind, name = null } = operationAt(query.value, query.selectionStart);
    await (kind === "subscription" ? subscribe : ask)(requestText(query.value, name, variablesText), running.signal);
  } catch (error) {
    show(running.signal.aborted ? "Stopped" : error.message);
  }
  running.abort();
  running = null;
  $("#run").textContent = "Run";
}

function remember() {
  history.replaceState(null, "", `${endpoint}#${new URLSearchParams({ query: query.value, variables: variables.value })}`);
}

const given = new URLSearchParams(location.hash.slice(1) || location.search);
query.value = given.get("query") ?? query.value;
variables.value = given.get("variables") ?? "";

$("#run").onclick = runOrStop;
query.onchange = variables.onchange = remember;
query.oninput = query.onclick = query.onkeyup = suggest;
query.onkeydown = (event) => {
  // Tab completes a word that has been begun, and otherwise moves on as it does anywhere.
  const first = $("#suggestions button");
  if (event.key === "Tab" && !event.shiftKey && first && wordBeforeCursor()) {
    event.preventDefault();
    first.click();
  }
};
document.onkeydown = (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) runOrStop();
};
loadSchema();
