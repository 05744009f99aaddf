// Just enough of a client of Kubernetes' API. It shares nothing with the driver's, which is under test.
import { Agent, request } from "node:https";
import { createInterface } from "node:readline";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";

const RETRY_MS = 200;
// Less than the server's 90 s, so that no request is sent on a connection that it is just closing.
const IDLE_MS = 30_000;

/** For a `catch`: lets failures with these HTTP statuses pass. */
export function unless(...statuses) {
  return (error) => {
    if (!statuses.includes(error.status)) throw error;
  };
}

export function keyOf({ namespace, name }) {
  return namespace ? `${namespace}/${name}` : name;
}

/** Paths are whole, such as "/api/v1/namespaces/default/pods". A refusal is an error with a `status`. */
export function connectApi({ url, ca, token }) {
  const agent = new Agent({ ca, keepAlive: true, timeout: IDLE_MS });
  let isClosed = false;

  async function open(method, path, body, type = "application/json") {
    const headers = { authorization: `Bearer ${token}`, "content-type": type };
    const content = body && JSON.stringify(body);
    if (content) headers["content-length"] = Buffer.byteLength(content);
    const response = await new Promise((resolve, reject) => {
      request(url + path, { method, headers, agent }, resolve)
        .on("error", reject)
        .end(content);
    });
    if (response.statusCode < 300) return response;
    throw Object.assign(new Error(`${method} ${path}: ${await text(response)}`), { status: response.statusCode });
  }

  async function call(...parts) {
    const response = await open(...parts);
    const answer = await text(response);
    return response.headers["content-type"]?.includes("json") ? JSON.parse(answer) : answer;
  }

  /**
   * Resolves to a map by `keyOf` that is kept up to date until `close`. From the next turn of the event
   * loop on, `onChange(object, isGone)` is told of all that is in it, and of each change.
   */
  async function follow(path, onChange = () => {}) {
    const objects = new Map();
    const note = (object, isGone) => {
      if (isGone) objects.delete(keyOf(object.metadata));
      else objects.set(keyOf(object.metadata), object);
      setImmediate(onChange, object, isGone);
    };
    const list = async () => {
      const { items, metadata } = await call("GET", path);
      const uids = new Set(items.map((item) => item.metadata.uid));
      for (const known of objects.values()) if (!uids.has(known.metadata.uid)) note(known, true);
      for (const item of items) note(item, false);
      return metadata.resourceVersion;
    };
    const watch = async (version) => {
      const input = await open("GET", `${path}${path.includes("?") ? "&" : "?"}watch=1&resourceVersion=${version}`);
      for await (const line of createInterface({ input })) {
        const { type, object } = JSON.parse(line);
        if (type !== "ERROR") note(object, type === "DELETED");
      }
    };
    const keepWatching = async (watching) => {
      for (; ; watching = list().then(watch)) {
        await watching.catch(() => {});
        await sleep(RETRY_MS);
        if (isClosed) return;
      }
    };
    keepWatching(watch(await list()));
    return objects;
  }

  return {
    get: (path) => call("GET", path),
    /** Resolves to undefined if there is no such object. */
    find: (path) => call("GET", path).catch(unless(404)),
    create: (path, object) => call("POST", path, object),
    /** `kind` is "merge", "strategic-merge" or "json". */
    patch: (path, patch, kind = "merge") => call("PATCH", path, patch, `application/${kind}-patch+json`),
    delete: (path, options) => call("DELETE", path, options),
    /** Resolves to the response, as soon as it has begun. */
    stream: (path) => open("GET", path),
    follow,
    close() {
      isClosed = true;
      agent.destroy();
    },
  };
}
