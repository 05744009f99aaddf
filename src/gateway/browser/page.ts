// Serves the workbench's page, and the files that it loads.
import { randomBytes } from "node:crypto";
import { readFile } from "node:fs/promises";
import type { IncomingMessage, ServerResponse } from "node:http";
import { extname, join } from "node:path";
import { promisify } from "node:util";
import { brotliCompress, constants, gzip } from "node:zlib";
import { HoldfastError } from "../../api/errors.ts";
import { PACKAGE_ROOT } from "../../package-root.ts";
import { errorCode } from "../../support/failures.ts";
import { sendText } from "../rest/answers.ts";

const FOLDER = join(PACKAGE_ROOT, "dist", "web");
/** One name, with no slash or escape, so that it cannot lead out of the folder. */
const ASSET_PATH = /^\/assets\/(\w[\w.-]{0,127})$/;
const NONCE_BYTES = 16;
// The best takes thirty times as long, to save a tenth more.
const BROTLI_QUALITY = 6;

const TYPES = new Map([
  [".js", "text/javascript; charset=utf-8"],
  [".css", "text/css; charset=utf-8"],
  [".svg", "image/svg+xml"],
  [".png", "image/png"],
  [".woff2", "font/woff2"],
]);

/** Best first. */
const ENCODERS = {
  br: (bytes: Buffer) =>
    promisify(brotliCompress)(bytes, { params: { [constants.BROTLI_PARAM_QUALITY]: BROTLI_QUALITY } }),
  gzip: (bytes: Buffer) => promisify(gzip)(bytes),
};
type Encoding = keyof typeof ENCODERS;

/** An asset's name has the hash of its content, so none goes stale. Only those that exist stay here. */
const assets = new Map<string, Promise<Buffer>>();

function policyWith(nonce: string): string {
  return [
    "default-src 'none'",
    "script-src 'self'",
    `style-src 'self' 'nonce-${nonce}'`,
    "connect-src 'self'",
    // For the pictures among a box's files, which only a script can fetch.
    "img-src 'self' blob: data:",
    "font-src 'self'",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
  ].join("; ");
}

function read(path: string, ifMissing: string): Promise<Buffer> {
  return readFile(join(FOLDER, path)).catch((error) => {
    throw errorCode(error) === "ENOENT" ? new HoldfastError("not_found", ifMissing) : error;
  });
}

export function wantsPage({ headers }: IncomingMessage): boolean {
  return headers.accept?.includes("text/html") ?? false;
}

export async function sendPage(response: ServerResponse): Promise<void> {
  const html = await read("index.html", "This Holdfast was built without its workbench. Run `npm run build`.");
  const nonce = randomBytes(NONCE_BYTES).toString("base64");
  sendText(response, 200, "text/html; charset=utf-8", html.toString().replaceAll("STYLE_NONCE", nonce), {
    "content-security-policy": policyWith(nonce),
    "referrer-policy": "no-referrer",
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
  });
}

function encodingFor({ headers }: IncomingMessage): Encoding | undefined {
  const offers = String(headers["accept-encoding"] ?? "").split(",");
  const accepted = offers.filter((offer) => !/;\s*q=0(\.0*)?\s*$/.test(offer)).map((offer) => /\w+/.exec(offer)?.[0]);
  return (Object.keys(ENCODERS) as Encoding[]).find((encoding) => accepted.includes(encoding));
}

function loadAsset(name: string, encoding: Encoding | undefined): Promise<Buffer> {
  const key = `${name} ${encoding}`;
  const known = assets.get(key);
  if (known) return known;
  const plain = read(
    `assets/${name}`,
    "The workbench has no such file. Reload the page: the gateway may have been upgraded.",
  );
  const loading = encoding ? plain.then(ENCODERS[encoding]) : plain;
  assets.set(key, loading);
  loading.catch(() => assets.delete(key));
  return loading;
}

/** Resolves to whether the path is that of an asset. */
export async function sendAsset(path: string, request: IncomingMessage, response: ServerResponse): Promise<boolean> {
  const [, name = ""] = ASSET_PATH.exec(path) ?? [];
  const type = TYPES.get(extname(name));
  if (!type) return false;
  const encoding = encodingFor(request);
  sendText(response, 200, type, await loadAsset(name, encoding), {
    "cache-control": "public, max-age=31536000, immutable",
    "cross-origin-resource-policy": "same-origin",
    vary: "accept-encoding",
    ...(encoding && { "content-encoding": encoding }),
  });
  return true;
}
