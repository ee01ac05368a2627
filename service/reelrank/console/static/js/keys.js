// API keys by scope ("read" or "write"), kept for this tab only.

const SCOPES = ["read", "write"];
const slot = (scope) => `reelrank.${scope}-key`;

// A browser that blocks storage throws on any use of it; the keys then last until a reload.
function withStorage(action) {
  try {
    return action(sessionStorage);
  } catch {
    return null;
  }
}

const keys = new Map(SCOPES.map((scope) => [scope, withStorage((storage) => storage.getItem(slot(scope)))]));

export const keyChanges = new EventTarget();
export const keyFor = (scope) => keys.get(scope);
export const hasKeys = () => SCOPES.some(keyFor);

export function setKey(scope, key) {
  keys.set(scope, key);
  withStorage((storage) => (key ? storage.setItem(slot(scope), key) : storage.removeItem(slot(scope))));
  keyChanges.dispatchEvent(new Event("change"));
}

export function forgetKeys() {
  for (const scope of SCOPES) setKey(scope, null);
}
