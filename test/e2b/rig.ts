// The real SDK, pointed at a gateway on loopback.
import { once } from "node:events";
import * as http from "node:http";
import { Sandbox } from "e2b";
import { expect, onTestFinished, vi } from "vitest";
import { sharedGateway } from "../gateway/rig.ts";
import { failureOf, textOf } from "../support/streams.ts";

/** Gives the SDK that caller's key until the test ends. Left unset, its URLs would lead to E2B's own service. */
export async function actAs(caller) {
  const [{ key, domain }, url] = [await caller.call("tokens.e2bKey"), caller.env.HOLDFAST_URL];
  const variables = { API_KEY: key, API_URL: url, SANDBOX_URL: url, VOLUME_API_URL: url, DOMAIN: domain, DEBUG: "" };
  for (const [name, value] of Object.entries(variables)) vi.stubEnv(`E2B_${name}`, value);
  onTestFinished(() => void vi.unstubAllEnvs());
  return key;
}

/** Gives what opens an org, on one gateway for the whole file, with the SDK acting as its member `ada`. */
export function sharedOrgs(options?) {
  const addOrg = sharedGateway(options);
  return async (settings?) => {
    const org = await addOrg(settings);
    const ada = await org.join("ada");
    return { ...org, ada, key: await actAs(ada) };
  };
}

/** Likewise, with a sandbox. */
export function sharedSandboxes() {
  const openOrg = sharedOrgs();
  return async (options = {}, settings?) => {
    const org = await openOrg(settings);
    const sandbox = await Sandbox.create(options);
    return { ...org, sandbox, files: sandbox.files, commands: sandbox.commands };
  };
}

/** What a script prints, which must succeed. */
export async function printed(sandbox, script, options?) {
  return (await sandbox.commands.run(script, options)).stdout.trim();
}

/** Resolves to the message of the error, which must be of that class. */
export async function thrown(name, work) {
  const error = await failureOf(work);
  expect(error.name, error.message).toBe(name);
  return error.message;
}

/** A request that the SDK would not make. Resolves to the response, unread. */
export async function begin(path, { body, ...options }: http.RequestOptions & { body? } = {}) {
  const request = http.request(new URL(path, process.env.E2B_API_URL), { ...options, agent: false });
  onTestFinished(() => void request.destroy());
  return (await once(request.on("error", () => {}).end(body), "response"))[0];
}

export async function ask(path, options?) {
  const response = await begin(path, options);
  const text = await textOf(response);
  const json = /json$/.test(response.headers["content-type"]) && text ? JSON.parse(text) : undefined;
  return { status: response.statusCode, headers: response.headers, text, json };
}

export function control(method, path, body?, headers = {}) {
  return ask(path, {
    method,
    headers: { "x-api-key": process.env.E2B_API_KEY, ...headers },
    body: JSON.stringify(body),
  });
}

export function headersFor({ sandboxId, envdAccessToken }) {
  return { "e2b-sandbox-id": sandboxId, "e2b-sandbox-port": "49983", "x-access-token": envdAccessToken };
}

export function call(sandbox, method, message, headers = {}) {
  const all = { ...headersFor(sandbox), "content-type": "application/json", ...headers };
  return ask(`/${method}`, { method: "POST", headers: all, body: JSON.stringify(message) });
}

export function framed(message) {
  const [text, head] = [Buffer.from(JSON.stringify(message)), Buffer.alloc(5)];
  head.writeUInt32BE(text.length, 1);
  return Buffer.concat([head, text]);
}

/** Resolves to the response, unread. */
export function openStream(sandbox, method, messages, headers = {}) {
  const all = { ...headersFor(sandbox), "content-type": "application/connect+json", ...headers };
  return begin(`/${method}`, { method: "POST", headers: all, body: Buffer.concat([messages].flat().map(framed)) });
}

export async function* messagesOf(response) {
  let held = Buffer.alloc(0);
  for await (const chunk of response) {
    held = Buffer.concat([held, chunk]);
    for (let end = 0; held.length >= 5 && held.length >= 5 + held.readUInt32BE(1); held = held.subarray(end)) {
      end = 5 + held.readUInt32BE(1);
      yield JSON.parse(held.subarray(5, end));
    }
  }
}

export async function allOf(items) {
  const all = [];
  for await (const item of items) all.push(item);
  return all;
}
