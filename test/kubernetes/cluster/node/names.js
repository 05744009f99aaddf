// The cluster's resolver. It knows the Services, and passes other names on to the resolver of the tests' network.
import { createSocket } from "node:dgram";
import { once } from "node:events";
import { isIPv4 } from "node:net";
import { NODE_ADDRESS } from "../addresses.js";

export const DOMAIN = "cluster.local";
const [HEADER_BYTES, TYPE_A] = [12, 1];
// A pointer to the question's name, type A, class IN, no time to live, and four bytes.
const RECORD_HEAD = [0xc0, HEADER_BYTES, 0, TYPE_A, 0, 1, 0, 0, 0, 0, 0, 4];

function questionOf(query) {
  const labels = [];
  let at = HEADER_BYTES;
  for (; query[at]; at += query[at] + 1) labels.push(query.toString("latin1", at + 1, at + 1 + query[at]));
  return { name: labels.join(".").toLowerCase(), type: query[at + 2], bytes: query.subarray(HEADER_BYTES, at + 5) };
}

function answerTo(query, { type, bytes }, address) {
  const isKnown = isIPv4(address ?? "");
  const record = isKnown && type === TYPE_A ? [...RECORD_HEAD, ...address.split(".").map(Number)] : [];
  const header = [query[0], query[1], 0x85, isKnown ? 0x80 : 0x83, 0, 1, 0, record.length ? 1 : 0, 0, 0, 0, 0];
  return Buffer.from([...header, ...bytes, ...record]);
}

function passOn(query, reply) {
  const socket = createSocket("udp4");
  socket.on("error", () => socket.close());
  socket.once("message", (answer) => socket.close(() => reply(answer)));
  socket.connect(53, "127.0.0.1", () => socket.send(query));
}

/** Resolves to its socket. */
export async function serveNames(services) {
  const server = createSocket("udp4", (query, client) => {
    const reply = (answer) => server.send(answer, client.port, client.address, () => {});
    const question = questionOf(query);
    if (!question.name.endsWith(`.${DOMAIN}`)) return passOn(query, reply);
    const [name, namespace, ...rest] = question.name.split(".");
    const service = rest.join(".") === `svc.${DOMAIN}` ? services.get(`${namespace}/${name}`) : undefined;
    reply(answerTo(query, question, service?.spec.clusterIP));
  });
  await once(server.bind(53, NODE_ADDRESS), "listening");
  return server;
}
