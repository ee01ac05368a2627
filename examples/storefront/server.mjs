// The shop's own backend: it holds the secrets, stores the scenarios, knows the products and signs users in.
import { createHmac, randomBytes } from "node:crypto";
import { readFile } from "node:fs/promises";
import { createServer } from "node:http";
import { Client } from "../../clients/typescript/dist/index.js";

// The demo has no keys, and so checks neither a key nor a token.
const {
  PORT = "8100",
  REELRANK_URL = "http://127.0.0.1:8000",
  BACKEND_KEY,
  EVENT_KEY,
  REELRANK_TOKEN_SECRET = randomBytes(32).toString("hex"),
} = process.env;
const TOKEN_SECONDS = 3600;
const TYPES = { html: "text/html; charset=utf-8", css: "text/css", js: "text/javascript" };

const reelrank = new Client({ url: REELRANK_URL, key: BACKEND_KEY, timeoutMs: 30_000 });

const shelf = { public: true, k: 6, fields: ["genres"] };
const scenarios = {
  "for-you": shelf,
  because: { ...shelf, for_each: "history", count: 1 },
  trending: { ...shelf, order_by: "trending" },
  genres: { ...shelf, for_each: "genres", count: 2 },
  alike: shelf,
  search: { ...shelf, k: 18 },
};
for (const [name, scenario] of Object.entries(scenarios)) {
  await reelrank.saveScenario(`storefront-${name}`, scenario);
}

/** A JWT, as any JWT library makes it. */
function token(userId) {
  const claims = { sub: userId, exp: Math.floor(Date.now() / 1000) + TOKEN_SECONDS };
  const signed = [{ alg: "HS256", typ: "JWT" }, claims]
    .map((part) => Buffer.from(JSON.stringify(part)).toString("base64url"))
    .join(".");
  return `${signed}.${createHmac("sha256", REELRANK_TOKEN_SECRET).update(signed).digest("base64url")}`;
}

const api = {
  "/api/settings": () => ({ url: REELRANK_URL, key: EVENT_KEY }),
  // A real shop checks a password here, or its session's cookie. This one believes any name.
  "/api/token": (query) => ({ token: token(query.get("user")) }),
  // A real shop reads its own database.
  "/api/product": async (query) => {
    const [item] = (await reelrank.items([query.get("id")])).items;
    return item ? { item_id: item.item_id, title: item.title, genres: item.genres } : null;
  },
};

async function answer(url) {
  if (Object.hasOwn(api, url.pathname)) {
    return ["application/json", JSON.stringify(await api[url.pathname](url.searchParams))];
  }
  const [, client, name, type] = url.pathname
    .replace(/^\/$/, "/index.html")
    .match(/^\/(client\/)?(\w+\.(html|css|js))$/);
  const folder = client ? "../../clients/typescript/dist/" : "./";
  return [TYPES[type], await readFile(new URL(folder + name, import.meta.url))];
}

createServer(async (request, response) => {
  try {
    const [type, body] = await answer(new URL(request.url, "http://shop"));
    response.writeHead(200, { "Content-Type": type }).end(body);
  } catch (error) {
    response.writeHead(error.name === "ReelrankError" ? 502 : 404).end();
  }
}).listen(Number(PORT), "127.0.0.1", () => console.log(`The storefront is at http://127.0.0.1:${PORT}`));
