// Run by tests/client/test_typescript.py, beside the installed package and against a real server.
import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { test } from "node:test";
import { Client, Shopper } from "reelrank-client";

const { REELRANK_URL: url, USER_TOKEN: token } = process.env;
// These limits only end a hang.
const backend = new Client({ url, key: "backend", timeoutMs: 60_000 });
const page = new Client({ url, key: "page", timeoutMs: 60_000 });

const ids = (list) => list.items.map((item) => item.item_id);
const history = async (userId) =>
  (await backend.call("GET", `/users/${encodeURIComponent(userId)}`)).history.map((one) => one.item_id);

function memory() {
  const values = new Map();
  return { getItem: (key) => values.get(key) ?? null, setItem: (key, value) => values.set(key, value) };
}

/** A proxy to the real server. `decide` is told each request's number, and may answer in its place. */
async function proxy(context, decide) {
  let count = 0;
  const server = createServer(async (request, response) => {
    const forward = async () => {
      const body = Buffer.concat(await request.toArray());
      return fetch(url + request.url, {
        method: "POST",
        body,
        headers: { "X-API-Key": request.headers["x-api-key"] },
      });
    };
    if (await decide(++count, response, forward)) return;
    const reply = await forward();
    response.writeHead(reply.status).end(await reply.text());
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  context.after(() => server.close().closeAllConnections());
  return { url: `http://127.0.0.1:${server.address().port}`, count: () => count };
}

test("a backend patches, stores a scenario, ranks and reads items", async () => {
  await backend.patchItems([{ item_id: "a,b/é", attributes: { sale: true } }]);
  const saved = await backend.saveScenario("sale", { filter: { sale: [true, "ture"] }, fields: ["sale"] });
  assert.deepEqual(saved.unmatched, [{ rule: "filter.sale", value: "ture" }]);
  const { shelves } = await backend.page({ user_id: 1, shelves: [{ scenario: "sale" }, { k: 3 }] });
  assert.deepEqual(shelves[0].items[0].fields, { sale: true });
  assert.deepEqual(ids(shelves[1]), ids(await backend.rank({ user_id: 1, k: 3, exclude: ["a,b/é"] })));
  const found = await backend.items(["a,b/é", 2, "nothing"]);
  assert.deepEqual([ids(found), found.missing], [["a,b/é", "2"], ["nothing"]]);
});

test("a refusal names its field and is not retried", async (context) => {
  const between = await proxy(context, () => false);
  const client = new Client({ url: between.url, key: "backend", timeoutMs: 60_000 });
  await assert.rejects(client.rank({ k: 0 }), { name: "ReelrankError", status: 422, field: "k" });
  assert.equal(between.count(), 1);
});

test("an event whose reply was lost is sent again and counts once", async (context) => {
  const between = await proxy(context, async (count, response, forward) => {
    if (count === 1) return response.writeHead(502).end("<html>Bad gateway</html>");
    return count === 2 && (await forward()) && response.destroy();
  });
  const client = new Client({ url: between.url, key: "backend", timeoutMs: 60_000 });
  const recorded = await client.events([{ user_id: "retried", item_id: "1", type: "view" }]);
  assert.deepEqual([recorded, await history("retried")], [{ accepted: 0, duplicates: 1 }, ["1"]]);
});

test("the deadline ends a reply that never finishes, and a wait that would outlast it", async (context) => {
  const stalled = await proxy(context, (_, response) => response.writeHead(200).write("{") || true);
  await assert.rejects(new Client({ url: stalled.url, timeoutMs: 100 }).rank({}), {
    status: 0,
    temporary: true,
  });
  const busy = await proxy(context, (_, response) => response.writeHead(429, { "Retry-After": "600" }).end());
  await assert.rejects(new Client({ url: busy.url, timeoutMs: 60_000 }).rank({}), { status: 429 });
  assert.equal(busy.count(), 1);
});

test("a visitor's lists follow their events, of which a bad one is dropped alone", async () => {
  const refused = [];
  const shopper = new Shopper(page, {
    onRefused: (event, error) => refused.push([event.type, error.status]),
  });
  for (const type of ["view", "veiw", "cart"]) shopper.track({ item_id: "5", type });
  await shopper.flush();
  assert.deepEqual([refused, await history(shopper.visitorId)], [[["veiw", 422]], ["5", "5"]]);
  const session = ["view", "cart"].map((type) => ({ item_id: "5", type }));
  assert.deepEqual(
    ids(await shopper.rank({ scenario: "home" })),
    ids(await backend.rank({ scenario: "home", history: session })),
  );
});

test("events that one page could not send are sent by the next", async (context) => {
  const between = await proxy(context, (count, response) => count <= 3 && response.writeHead(503).end());
  const [client, store] = [
    new Client({ url: between.url, key: "page", retries: 0, timeoutMs: 60_000 }),
    memory(),
  ];
  const first = new Shopper(client, { store });
  for (let item = 1; item <= 120; item++) first.track({ item_id: item, type: "view" });
  await first.flush();
  await assert.rejects(history(first.visitorId), { status: 404 });
  await new Shopper(client, { store }).flush();
  assert.deepEqual(
    (await history(first.visitorId)).sort((one, other) => one - other),
    Array.from({ length: 120 }, (_, at) => String(at + 1)),
  );
});

test("signing in carries the visitor's history over once, and signing out starts afresh", async () => {
  const shopper = new Shopper(page, { store: memory() });
  const visitorId = shopper.visitorId;
  shopper.track({ item_id: "7", type: "view" });
  await shopper.signIn(token);
  await shopper.signIn(token);
  shopper.track({ item_id: "8", type: "cart" });
  await shopper.flush();
  assert.deepEqual([shopper.userId, await history("zoë/1")], ["zoë/1", ["7", "8"]]);
  assert.deepEqual(
    ids((await shopper.page([{ scenario: "home" }])).shelves[0]),
    ids(await backend.rank({ scenario: "home", user_id: "zoë/1" })),
  );
  await shopper.signOut();
  assert.notEqual(shopper.visitorId, visitorId);
  assert.deepEqual(
    ids(await shopper.rank({ scenario: "home" })),
    ids(await backend.rank({ scenario: "home" })),
  );
});
