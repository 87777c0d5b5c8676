// The workbench works without this. With it, a change is saved at once and the page follows in place.
const main = document.querySelector("main");
const sheet = document.getElementById("sheet");

// Make `old` like `fresh`, keeping every node that stays: so the focus, an open menu and a fold stay too.
function patch(old, fresh, isBeingEdited = () => false) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return;
  }
  if (old.id === "saved" || (old.id === "refusals" && !fresh.children.length)) return;
  const typed = isBeingEdited(old) ? old : fresh;
  const { value, checked } = typed;
  for (const { name } of [...old.attributes]) {
    if (!fresh.hasAttribute(name) && name !== "open") old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  const key = (node) => `${node.nodeName} ${node.id ?? ""}`;
  const spare = Map.groupBy(old.childNodes, key);
  const pairs = [...fresh.childNodes].map((node) => [spare.get(key(node))?.shift(), node]);
  for (const node of [...spare.values()].flat()) node.remove();
  let next = old.firstChild;
  for (const [kept, node] of pairs) {
    if (kept) patch(kept, node, isBeingEdited);
    if (kept && kept === next) next = next.nextSibling;
    else old.insertBefore(kept ?? node, next);
  }
  if (old.matches("input:not([type=file]), select, textarea")) {
    if (old.value !== value) old.value = value;
    if (old.matches("input")) old.checked = checked;
  }
}

async function pageOf(response) {
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  for (const button of page.querySelectorAll("[data-dismiss]")) button.hidden = false;
  return page;
}

// A study's progress, and then its report.
async function watch(pause = 150) {
  const address = document.querySelector("[data-watch]")?.dataset.watch;
  if (!address) return;
  const response = await fetch(address).catch(() => null);
  if (response?.ok) {
    const hadFocus = document.activeElement;
    patch(main, (await pageOf(response)).querySelector("main"));
    if (!hadFocus.isConnected) document.querySelector("#study-heading h2").focus();
  } else if (response && response.status < 500) {
    return location.reload();
  }
  setTimeout(watch, pause, Math.min(pause * 1.08, 2000));
}
setTimeout(watch, 150);

// Saves go one at a time, each with the text that it started from, so the server can tell who changed what.
let queue = Promise.resolve();
let waiting = 0;
let isLeaving = false;
const say = (words, failed = false) =>
  Object.assign(document.getElementById("saved"), { textContent: words, className: failed ? "fault" : "note" });

function isChanged() {
  const typed = new FormData(sheet);
  return Object.entries(JSON.parse(typed.get("shown"))).some(([name, was]) => (typed.get(name) ?? "") !== was);
}

async function send(action) {
  if (!action && !isChanged()) return;
  const sent = new URLSearchParams(new FormData(sheet));
  sent.set("do", action);
  say("Saving…");
  const response = await fetch(sheet.action, { method: "POST", body: sent }).catch(() => null);
  if (!response || response.status >= 500) return say("Not saved: the server did not answer", true);
  const page = await pageOf(response);
  // Signed out, or locked meanwhile: the server's own page says so, and keeps what was typed.
  if (!page.getElementById("sheet")) {
    isLeaving = true;
    return sheet.submit();
  }

  const now = new FormData(sheet);
  const base = page.querySelector("[name=shown]");
  const shown = JSON.parse(base.value);
  const edited = Object.keys(JSON.parse(sent.get("shown"))).filter((name) => now.get(name) !== sent.get(name));
  for (const name of edited) if (name in shown) shown[name] = sent.get(name) ?? "";
  base.value = JSON.stringify(shown);
  const notice = main.querySelector(":scope > .notice");
  if (notice && !page.querySelector("main > .notice")) page.getElementById("bench").before(notice.cloneNode(true));
  patch(main, page.querySelector("main"), (input) => edited.includes(input.name));
  document.title = page.title;
  if (action) sheet.querySelector("[autofocus]")?.focus();
  if (action.startsWith("add")) document.activeElement.select?.();
  say(response.ok ? "Saved" : "Not all saved", !response.ok);
}

function save(action = "") {
  waiting += 1;
  sheet.ariaBusy = "true";
  queue = queue.then(() => send(action)).finally(() => (sheet.ariaBusy = String(--waiting > 0)));
  return queue;
}

// A block of cells from a spreadsheet fills a grid from the cell that has the focus.
function paste(event) {
  const cell = event.target.closest(".grid td");
  const lines = event.clipboardData.getData("text").replace(/\r?\n$/, "").split(/\r?\n/);
  if (!cell || !/[\t\n]/.test(lines.join("\n"))) return;
  event.preventDefault();
  const rows = [...cell.closest("tbody").rows].slice(cell.parentElement.sectionRowIndex);
  const block = lines.map((line) => line.split("\t"));
  if (block.length > rows.length || block.some((texts) => cell.cellIndex + texts.length > rows[0].cells.length)) {
    return say("Not pasted: that block is larger than the grid", true);
  }
  block.forEach((texts, r) =>
    texts.forEach((text, c) => (rows[r].cells[cell.cellIndex + c].firstElementChild.value = text)),
  );
  save();
}

if (sheet) {
  for (const button of document.querySelectorAll("[data-dismiss]")) button.hidden = false;
  sheet.addEventListener("change", () => save());
  sheet.addEventListener("paste", paste);
  document.addEventListener("submit", async (event) => {
    const { target: form, submitter } = event;
    if (submitter?.hasAttribute("data-stay")) {
      event.preventDefault();
      save(submitter.value);
    } else if (waiting) {
      event.preventDefault();
      await queue;
      if (!sheet.querySelector("#saved.fault")) setTimeout(() => form.requestSubmit(submitter));
    } else {
      isLeaving = form === sheet;
    }
  });
  document.addEventListener("click", async (event) => {
    if (event.target.matches("[data-dismiss]")) event.target.parentElement.remove();
    const link = event.target.closest("a[href]");
    if (link && waiting && !event.ctrlKey && !event.metaKey) {
      event.preventDefault();
      const { href } = link;
      await queue;
      if (!sheet.querySelector("#saved.fault")) location.assign(href);
    }
  });
  addEventListener("beforeunload", (event) => {
    if (!isLeaving && isChanged()) event.preventDefault();
  });
  // The back button may bring an old page, whose one-time key is spent.
  addEventListener("pageshow", (event) => event.persisted && location.reload());
}
