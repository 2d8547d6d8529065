// Changes to the page that leave the selection and the keyboard's focus alone.
// Whatever comes from the daemon is set as textContent, never as markup.

export const $ = (selector, root = document) => root.querySelector(selector);

function isSelected(element) {
  const selection = getSelection();
  return !selection.isCollapsed && selection.getRangeAt(0).intersectsNode(element);
}

const isInUse = (element) => element.contains(document.activeElement) || isSelected(element);

export function write(element, text) {
  if (element.textContent !== text && !isSelected(element)) element.textContent = text;
}

// writeName lets a long name break after an underscore or a dot.
export function writeName(element, name) {
  element.replaceChildren(...name.split(/(?<=[_.])/).flatMap((part) => [part, document.createElement("wbr")]));
}

// A note is hidden while it has no text.
export function showNote(element, text) {
  element.hidden = !text;
  write(element, text);
}

// A pill changes even while it is selected, so that selecting the whole page hides no failure.
export function showPill(element, text, tone) {
  if (element.textContent !== text) element.textContent = text;
  element.className = `pill ${tone}`;
}

export function showChart(figure, label, values) {
  const top = Math.max(1, ...values);
  const step = 100 / Math.max(1, values.length - 1);
  const points = values.map((value, i) => `${i * step},${30 - (27 * value) / top}`).join(" ");
  write($("b", figure), label);
  $("polyline", figure).setAttribute("points", points);
  $("polygon", figure).setAttribute("points", `0,30 ${points} ${(values.length - 1) * step},30`);
}

export function showTable(table, rows, whenEmpty) {
  const content = JSON.stringify([rows, whenEmpty]);
  if (table.shown === content || isSelected(table)) return;
  table.shown = content;
  table.replaceChildren();
  if (rows.length === 0) {
    table.createCaption().textContent = whenEmpty;
    return;
  }
  const head = table.createTHead().insertRow();
  for (const name of Object.keys(rows[0])) head.appendChild(document.createElement("th")).textContent = name;
  const body = table.createTBody();
  for (const row of rows) {
    const line = body.insertRow();
    for (const value of Object.values(row)) {
      line.insertCell().textContent = typeof value === "string" ? value : JSON.stringify(value);
    }
  }
}

// showLinks gives a list an item for each name. A name that has an address in links is a link.
export function showLinks(list, names, links) {
  const present = new Map([...list.children].map((item) => [item.textContent, item]));
  arrange(list, names.map((name) => {
    const item = present.get(name) ?? linkItem(name);
    if (links.has(name)) $("a", item).href = links.get(name);
    else $("a", item).removeAttribute("href");
    return item;
  }));
}

function linkItem(name) {
  const item = document.createElement("li");
  item.append(Object.assign(document.createElement("a"), { textContent: name, target: "_blank", rel: "noopener" }));
  return item;
}

// arrange gives a parent exactly some children. Moving an element takes its focus and selection away, so the others move around the one in use.
export function arrange(parent, children) {
  const present = [...parent.children];
  if (present.length === children.length && present.every((child, i) => child === children[i])) return;
  const at = children.findIndex((child) => child.parentNode === parent && isInUse(child));
  for (const child of present) {
    if (child !== children[at]) child.remove();
  }
  if (at > 0) parent.prepend(...children.slice(0, at));
  parent.append(...children.slice(at + 1));
}
