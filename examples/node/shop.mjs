// A shop that takes paylatch's fulfilments, using only the standard library.
//
// SHOP_SECRET=whsec_... [SHOP_DB=shop.sqlite] [PORT=3000] node shop.mjs

import { createHmac, timingSafeEqual } from "node:crypto";
import { createServer } from "node:http";
import { DatabaseSync } from "node:sqlite";

const KEY = Buffer.from((process.env.SHOP_SECRET ?? "").replace(/^whsec_/, ""), "base64");
const TOLERANCE_SECONDS = 300;
const MAX_BODY_BYTES = 256 * 1024;

if (KEY.length === 0) {
  console.error("set SHOP_SECRET to the secret of paylatch's [fulfill]");
  process.exit(1);
}

const database = new DatabaseSync(process.env.SHOP_DB ?? "shop.sqlite", { timeout: 5000 });
database.exec(`CREATE TABLE IF NOT EXISTS shipments (
  key TEXT NOT NULL UNIQUE, order_id TEXT NOT NULL, amount TEXT NOT NULL, currency TEXT NOT NULL
)`);
const insert = database.prepare(
  "INSERT INTO shipments VALUES (?, ?, ?, ?) ON CONFLICT (key) DO NOTHING",
);

/** Checks a Standard Webhooks signature against the bytes as they arrived. */
function isAuthentic(headers, body) {
  const timestamp = headers["webhook-timestamp"];
  const isFresh = Math.abs(Date.now() / 1000 - Number(timestamp)) <= TOLERANCE_SECONDS;
  const mac = createHmac("sha256", KEY).update(`${headers["webhook-id"]}.${timestamp}.`);
  const expected = Buffer.from(`v1,${mac.update(body).digest("base64")}`);
  const given = (headers["webhook-signature"] ?? "").split(" ").map((text) => Buffer.from(text));
  return isFresh && given.some((g) => g.length === expected.length && timingSafeEqual(g, expected));
}

/** The unique key, not an earlier SELECT, is what stops two calls that race. */
function fulfil(order) {
  database.exec("BEGIN IMMEDIATE");
  try {
    if (insert.run(order.key, order.order_id, order.amount, order.currency).changes === 1) {
      // Your own writes go here, so that they commit with the key or not at all.
      console.log(`shipping ${order.order_id}`);
    }
    database.exec("COMMIT");
  } catch (error) {
    database.exec("ROLLBACK");
    throw error;
  }
}

async function takeCall(request) {
  if (!(Number(request.headers["content-length"]) <= MAX_BODY_BYTES)) return 413;
  const body = Buffer.concat(await request.toArray());
  if (request.method !== "POST" || request.url !== "/fulfill") return 404;
  if (!isAuthentic(request.headers, body)) return 401;
  const message = JSON.parse(body);
  if (message.type !== "order.fulfill") return 400;
  fulfil(message.data);
  // A repeat gets a 2xx too: paylatch asks until it hears one.
  return 204;
}

const server = createServer(async (request, response) => {
  try {
    response.statusCode = await takeCall(request);
  } catch (error) {
    console.error(error);
    response.statusCode = 500;
  }
  response.end();
});
server.listen(Number(process.env.PORT ?? 3000), "127.0.0.1", () => {
  console.log(`the shop is listening on http://127.0.0.1:${server.address().port}`);
});
