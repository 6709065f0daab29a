// Keeps the page current, and says so when it cannot. Without this script, the pages work and need reloading.
const SECONDS = 5;

function inUse(main) {
  const typed = [...main.querySelectorAll("input")].some((input) => input.value);
  return typed || document.activeElement.matches("main :focus-visible") || !getSelection().isCollapsed;
}

async function refresh() {
  const main = document.querySelector("main");
  // An address with a password in it cannot be fetched, so it is put together again without one.
  const address = location.origin + location.pathname + location.search;
  const reply = await fetch(address, { signal: AbortSignal.timeout(20_000) });
  const fresh = new DOMParser().parseFromString(await reply.text(), "text/html").querySelector("main");
  if (!fresh) throw new Error(`status ${reply.status}`);
  const paused = reply.ok && inUse(main);
  document.getElementById("paused").hidden = !paused;
  if (paused) return;
  for (const details of main.querySelectorAll("details[id]")) {
    fresh.querySelector(`#${details.id}`)?.toggleAttribute("open", details.open);
  }
  main.replaceWith(fresh);
}

let busy = false;

async function keepCurrent() {
  if (busy || document.hidden) return;
  busy = true;
  document.getElementById("stale").hidden = await refresh().then(() => true, () => false);
  busy = false;
}

setInterval(keepCurrent, SECONDS * 1000);
document.addEventListener("visibilitychange", keepCurrent);
