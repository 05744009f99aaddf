// Calls the gateway's operations by their names. Every failure is a HoldfastError.
import { HoldfastError } from "../../src/api/errors.ts";
import { type Given, OPERATIONS, type OperationName, type Output } from "../../src/api/operations/all.ts";
import { API_PREFIX } from "../../src/api/operations/operation.ts";
import { PROOF_HEADER } from "../../src/api/workbench.ts";
import { randomId } from "../support/text.ts";
import { currentOrg, isRefused, proof } from "./credentials.ts";

// Long enough for the browser to have begun saving it.
const BLOB_LIFE_MS = 60_000;

export interface CallOptions {
  signal?: AbortSignal | undefined;
}

export function asFailure(error: unknown): HoldfastError {
  if (error instanceof HoldfastError) return error;
  if (error instanceof DOMException && error.name === "TimeoutError")
    return new HoldfastError("unavailable", "The gateway has not answered in time. Try again.");
  return new HoldfastError("internal", error instanceof Error ? error.message : String(error));
}

function unreachable(): HoldfastError {
  return new HoldfastError("unavailable", "The gateway cannot be reached. Check that `holdfast serve` is running.");
}

function failureIn(status: number, body: string): HoldfastError {
  try {
    const { code, message } = JSON.parse(body).error;
    if (code === "unauthenticated") isRefused.set(true);
    return new HoldfastError(code, message);
  } catch {
    return new HoldfastError("unavailable", `Something other than the gateway answered (HTTP ${status}). Try again.`);
  }
}

export function addressOf<Name extends OperationName>(name: Name, input: Given<Name>): { url: string; json?: string } {
  const { method, path, stream } = OPERATIONS[name];
  const fields = new Map<string, unknown>(Object.entries(input));
  const filled = path.replace(/\{(\w+)\}/g, (_, field: string) => {
    const value = String(field === "org" ? currentOrg.get() : fields.get(field)).toWellFormed();
    fields.delete(field);
    // A URL's parser would take dots alone for steps along the path.
    return encodeURIComponent(/^\.{0,2}$/.test(value) ? ` ${value}` : value);
  });
  const url = API_PREFIX + filled;
  if (method !== "GET" && method !== "DELETE" && !stream)
    return { url, json: JSON.stringify(Object.fromEntries(fields)) };
  const pairs = [...fields].flatMap(([field, value]) => [value ?? []].flat().map((item) => [field, String(item)]));
  return { url: pairs.length > 0 ? `${url}?${new URLSearchParams(pairs)}` : url };
}

/** A request with the session's proof. An answer that is no success is thrown. */
export async function request(
  url: string,
  init: RequestInit & { headers?: Record<string, string> },
): Promise<Response> {
  const headers = {
    ...(proof() && { [PROOF_HEADER]: proof() }),
    ...(init.body && { "content-type": "application/json" }),
    ...init.headers,
  };
  const response = await reaching(fetch(url, { ...init, headers, cache: "no-store" }), init.signal);
  if (!response.ok) throw failureIn(response.status, await reaching(response.text(), init.signal));
  return response;
}

async function reaching<T>(work: Promise<T>, signal?: AbortSignal | null): Promise<T> {
  try {
    return await work;
  } catch {
    signal?.throwIfAborted();
    throw unreachable();
  }
}

function send<Name extends OperationName>(name: Name, input: Given<Name>, { signal }: CallOptions): Promise<Response> {
  const { method, creates } = OPERATIONS[name];
  const { url, json } = addressOf(name, input);
  return request(url, { method, body: json, signal, headers: creates ? { "idempotency-key": randomId() } : {} });
}

export async function call<Name extends OperationName>(
  name: Name,
  input: Given<Name>,
  options: CallOptions = {},
): Promise<Output<Name>> {
  return reaching((await send(name, input, options)).json(), options.signal);
}

/** For an operation whose answer is lines of text, each as it arrives. */
export async function* streamLines<Name extends OperationName>(
  name: Name,
  input: Given<Name>,
  options: CallOptions = {},
): AsyncGenerator<string> {
  const reader = (await send(name, input, options)).body?.pipeThrough(new TextDecoderStream()).getReader();
  if (!reader) return;
  try {
    for (let rest = ""; ; ) {
      const { done, value } = await reaching(reader.read(), options.signal);
      if (done) return;
      const lines = (rest + value).split("\n");
      rest = lines.pop() ?? "";
      yield* lines.filter(Boolean);
    }
  } finally {
    reader.cancel().catch(() => {}); // It has failed already.
  }
}

export async function readBlob<Name extends OperationName>(
  name: Name,
  input: Given<Name>,
  options: CallOptions = {},
): Promise<Blob> {
  return reaching((await send(name, input, options)).blob(), options.signal);
}

/** A link could not carry the proof, so the browser is handed the file once it has all arrived. */
export async function download<Name extends OperationName>(
  name: Name,
  input: Given<Name>,
  fileName: string,
  options: CallOptions = {},
): Promise<void> {
  const bytes = new Blob([await readBlob(name, input, options)], { type: "application/octet-stream" });
  const href = URL.createObjectURL(bytes);
  Object.assign(document.createElement("a"), { href, download: fileName }).click();
  setTimeout(() => URL.revokeObjectURL(href), BLOB_LIFE_MS);
}

/** `fetch` tells nothing of an upload's progress. */
export function upload<Name extends OperationName>(
  name: Name,
  input: Given<Name>,
  body: Blob,
  { signal, onProgress }: CallOptions & { onProgress?: (sentBytes: number) => void } = {},
): Promise<void> {
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    const sending = new XMLHttpRequest();
    const abort = () => sending.abort();
    sending.open(OPERATIONS[name].method, addressOf(name, input).url);
    sending.setRequestHeader(PROOF_HEADER, proof());
    sending.setRequestHeader("content-type", "application/octet-stream");
    sending.upload.onprogress = ({ loaded }) => onProgress?.(loaded);
    sending.onload = () => (sending.status < 300 ? resolve() : reject(failureIn(sending.status, sending.responseText)));
    sending.onerror = () => reject(unreachable());
    sending.onabort = () => reject(signal?.reason);
    sending.onloadend = () => signal?.removeEventListener("abort", abort);
    signal?.addEventListener("abort", abort);
    sending.send(body);
  });
}
