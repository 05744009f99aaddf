// The verdict on a request, and on a WebSocket message.
import type { NetworkCall } from "../api/network.ts";
import { type Operations, readMessageOperations, readOperations } from "./calls/graphql.ts";
import { MalformedCall } from "./calls/json.ts";
import { readRpcCalls } from "./calls/rpc.ts";
import { headerText, isWebSocketUpgrade, methodOverrides } from "./headers.ts";
import { httpQuestion, jsonRpcQuestion, mcpQuestion, operationQuestion, WEBSOCKET_TEXT } from "./matchers.ts";
import { memoized } from "./memo.ts";
import type { Endpoint, Operation } from "./model.ts";
import { Pool } from "./pool.ts";
import { isDecodable } from "./query.ts";
import type { RequestHead, RequestVerdict, Routed } from "./verdicts.ts";

export { routeRequest } from "./routing.ts";

// Each one costs a pass over the rules, and an honest request has one at most.
const MAX_METHOD_OVERRIDES = 4;

// A WebSocket's messages are all judged by its one request.
const poolOf = memoized((routed: Routed) => new Pool(routed, routed.endpoint as Endpoint));

function judged(routed: Routed, method: string, judge: (pool: Pool) => RequestVerdict): RequestVerdict {
  if (!routed.endpoint) return { verdict: "allow", rule: routed.passage.rule };
  const pool = poolOf(routed);
  try {
    return judge(pool);
  } catch (error) {
    if (!(error instanceof MalformedCall)) throw error;
    return pool.refusal("invalid_request", method, `is malformed: ${error.message}`);
  }
}

function asCall({ type, name, fields }: Operation): NetworkCall {
  return { operation_type: type, ...(name === null ? {} : { operation_name: name }), fields };
}

function judgeOperations(pool: Pool, method: string, operations: Operations, ask = operationQuestion): RequestVerdict {
  const known = operations.filter((operation) => operation !== null);
  const verdict = operations.includes(null)
    ? pool.violation(method, "not permitted by policy: its persisted query is not registered")
    : pool.decide(method, [pool.veto(method), ...known.map(ask)]);
  return { ...verdict, calls: known.map(asCall) };
}

function judgeHttp(pool: Pool, head: RequestHead): RequestVerdict {
  const overrides = methodOverrides(head, pool.request.readings);
  if (overrides.length > MAX_METHOD_OVERRIDES) throw new MalformedCall("it overrides its method many times");
  const decide = (method: string) => pool.decide(method, [httpQuestion(method, pool.request)]);
  const verdict = decide(head.method.toUpperCase());
  if (overrides.some((method) => !/^[A-Z_-]+$/.test(method))) throw new MalformedCall("a method override is no method");
  return [verdict, ...overrides.map(decide)].find((each) => each.verdict !== "allow") ?? verdict;
}

function judgeRpc(pool: Pool, head: RequestHead, body: Uint8Array): RequestVerdict {
  const { method } = head;
  const isMcp = pool.endpoint.protocol === "mcp";
  if (method === "POST") {
    const calls = readRpcCalls(head, body, pool.endpoint);
    return { ...pool.decide(method, [pool.veto(method), ...calls.map(isMcp ? mcpQuestion : jsonRpcQuestion)]), calls };
  }
  if (isMcp && method === "GET" && headerText(head, "accept").includes("text/event-stream")) {
    return pool.decide(method, [pool.veto(method)]);
  }
  if (!isMcp || method !== "DELETE") return pool.violation(method);
  // Ending a session is no call, so unless all is allowed it takes a rule of a `rest` endpoint beside this one.
  return pool.endpoint.allowAllMcpMethods ? pool.decide(method, [pool.veto(method)]) : judgeHttp(pool, head);
}

function judgeCalls(pool: Pool, head: RequestHead, body: Uint8Array): RequestVerdict {
  const { method } = head;
  const { endpoint, request } = pool;
  if (body.length > endpoint.maxBodyBytes) {
    return pool.refusal("limit_exceeded", method, `has a body of more than ${endpoint.maxBodyBytes} bytes`);
  }
  if (method !== "POST" && body.length > 0) throw new MalformedCall("only a POST may have a body");
  if (methodOverrides(head, request.readings).length > 0) throw new MalformedCall("it overrides its method");
  if (headerText(head, "upgrade") !== "") {
    return pool.violation(method, "not permitted by policy: an upgrade needs a websocket endpoint");
  }
  if (endpoint.protocol !== "graphql") return judgeRpc(pool, head, body);
  return judgeOperations(pool, method, readOperations(head, request.readings, body, endpoint));
}

/** `body` is the whole body if `routed.maxBodyBytes` is set, and is not looked at otherwise. */
export function judgeRequest(routed: Routed, body: Uint8Array | null): RequestVerdict {
  const { head, query, protocol, maxBodyBytes } = routed;
  return judged(routed, head.method, (pool) => {
    if (!isDecodable(query) && (protocol === "graphql" || pool.readsQuery())) {
      throw new MalformedCall("its query has a bad escape");
    }
    if (maxBodyBytes !== null) return judgeCalls(pool, head, body ?? new Uint8Array());
    if (protocol === "websocket" && !isWebSocketUpgrade(head)) {
      return pool.refusal("policy_denied", head.method, "not permitted by policy: it is not a WebSocket upgrade");
    }
    return judgeHttp(pool, head);
  });
}

/** For a message from the client. A binary one passes only where every text would, or it would be a way round. */
export function judgeMessage(routed: Routed, message: { text: string } | { binary: true }): RequestVerdict {
  return judged(routed, WEBSOCKET_TEXT, (pool) => {
    if (routed.protocol !== "websocket") return pool.decide(WEBSOCKET_TEXT, []);
    if (!pool.readsOperations()) return pool.decideText();
    if (!("text" in message)) return pool.violation(WEBSOCKET_TEXT, "not permitted by policy: the message is binary");
    const { maxBodyBytes } = pool.endpoint;
    if (message.text.length > maxBodyBytes)
      return pool.refusal("limit_exceeded", WEBSOCKET_TEXT, `is over ${maxBodyBytes} bytes`);
    // Where only deny rules name operations, the allow for text stands for all the others.
    const { isAllowedBy } = httpQuestion(WEBSOCKET_TEXT, pool.request);
    const ask = (operation: Operation) => ({
      ...operationQuestion(operation),
      ...(pool.listsOperations() ? {} : { isAllowedBy }),
    });
    return judgeOperations(pool, WEBSOCKET_TEXT, readMessageOperations(message.text, pool.endpoint), ask);
  });
}
