// API keys by scope ("read" or "write"). Each tab keeps its own, and forgetting reaches them all.

const SCOPES = ["read", "write"];
const slot = (scope) => `reelrank.${scope}-key`;
// When keys were last forgotten: shared in local storage, and as each tab last saw it in session storage.
const FORGOTTEN = "reelrank.keys-forgotten";

// A browser that blocks storage throws on any use of it; the keys then last until a reload.
function withStorage(action) {
  try {
    return action();
  } catch {
    return null;
  }
}

/** Drop this tab's stored keys if any tab has forgotten them since. Returns whether one has. */
const catchUp = () =>
  withStorage(() => {
    const forgotten = localStorage.getItem(FORGOTTEN);
    if (!forgotten || forgotten === sessionStorage.getItem(FORGOTTEN)) return false;
    for (const scope of SCOPES) sessionStorage.removeItem(slot(scope));
    sessionStorage.setItem(FORGOTTEN, forgotten);
    return true;
  });

catchUp();
// A page that comes back from the browser's cache has heard no storage event.
for (const occasion of ["storage", "pageshow"]) addEventListener(occasion, () => catchUp() && location.reload());

const keys = new Map(SCOPES.map((scope) => [scope, withStorage(() => sessionStorage.getItem(slot(scope)))]));

export const keyChanges = new EventTarget();
export const keyFor = (scope) => keys.get(scope);
export const hasKeys = () => SCOPES.some(keyFor);

export function setKey(scope, key) {
  keys.set(scope, key);
  withStorage(() => (key ? sessionStorage.setItem(slot(scope), key) : sessionStorage.removeItem(slot(scope))));
  keyChanges.dispatchEvent(new Event("change"));
}

/** The reload also drops what the keys have fetched. */
export function forgetKeys() {
  for (const scope of SCOPES) setKey(scope, null);
  withStorage(() => localStorage.setItem(FORGOTTEN, Date.now()));
  location.reload();
}
