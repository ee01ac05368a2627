/** 128 random bits. `crypto.randomUUID` is missing from pages that are not served over HTTPS. */
export function randomId(): string {
  const bytes = crypto.getRandomValues(new Uint8Array(16));
  return Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
}

/** The user that a token names. Only the server checks its signature. */
export function subjectOf(token: string): string {
  const payload = atob((token.split(".")[1] ?? "").replaceAll("-", "+").replaceAll("_", "/"));
  const { sub } = JSON.parse(new TextDecoder().decode(Uint8Array.from(payload, (one) => one.charCodeAt(0))));
  if (sub === undefined) throw new TypeError("the token has no `sub`");
  return String(sub);
}
