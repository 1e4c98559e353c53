// Makes the container `zgrid` on the Azurite at the address given. object_store has no call for that.

import { createHmac } from "node:crypto";

const [account, key] = process.env.AZURITE_ACCOUNTS.split(":");
const headers = { "x-ms-date": new Date().toUTCString(), "x-ms-version": "2023-11-03" };
// A shared key signs the method, eleven standard headers, Azure's own headers, and the resource.
const signed = [
  "PUT",
  ...Array(11).fill(""),
  ...Object.entries(headers).map(([name, value]) => `${name}:${value}`),
  `/${account}/${account}/zgrid`,
  "restype:container",
];
const signature = createHmac("sha256", Buffer.from(key, "base64")).update(signed.join("\n")).digest("base64");
headers.authorization = `SharedKey ${account}:${signature}`;

const reply = await fetch(`${process.argv[2]}/${account}/zgrid?restype=container`, { method: "PUT", headers });
if (!reply.ok) {
  throw new Error(`Azurite answered ${reply.status}: ${await reply.text()}`);
}
