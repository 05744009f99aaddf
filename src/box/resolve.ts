// Fills a request's defaults from this machine and this process.
import { realpathSync } from "node:fs";
import { HoldfastError } from "../api/errors.ts";
import type { Mount } from "../api/types.ts";
import { systemUser } from "../image/system/identity.ts";
import { resolveSystemImage } from "../image/system/system.ts";
import { errorCode, explained, invalid } from "../support/failures.ts";
import { quoted } from "../support/text.ts";
import type { HomeAccess } from "./home-access.ts";
import { NO_LIMITS } from "./limits/options.ts";
import type { BoxSpec, CreateRequest } from "./spec.ts";

// Under what one frame carries, and over what Linux lets one program start with by default.
const MAX_SPEC_BYTES = 3 * 1024 * 1024;

function withRealSource(mount: Required<Mount>): Required<Mount> {
  if (!("source" in mount)) return mount;
  try {
    return { ...mount, source: realpathSync.native(mount.source) };
  } catch (error) {
    if (errorCode(error) !== "ENOENT") throw explained(`mount ${quoted(mount.source)}`, error);
    throw new HoldfastError("not_found", `Cannot mount ${quoted(mount.source)}: it does not exist. Make it first.`);
  }
}

export async function resolveSpec(_access: HomeAccess, request: CreateRequest): Promise<BoxSpec> {
  const { entrypoint = [], cmd = [] } = request;
  if ([...entrypoint, ...cmd][0] === "") throw invalid("The command is empty. Give at least a program's name.");
  const system = resolveSystemImage();
  const user = systemUser(system.caller, request.user);
  const spec: BoxSpec = {
    system,
    image: null,
    ids: null,
    driver: request.driver ?? "namespace",
    entrypoint,
    cmd,
    tty: request.tty ?? null,
    stdin: request.stdin ?? null,
    env: request.env ?? {},
    user,
    cwd: request.cwd ?? user.home,
    mounts: (request.mounts ?? []).map(withRealSource),
    limits: request.limits ?? NO_LIMITS,
    labels: request.labels ?? {},
    timeoutMs: request.timeoutMs ?? null,
    detach: request.detach ?? false,
    autoRemove: request.autoRemove ?? false,
    network: null,
    restrictions: null,
  };
  if (Buffer.byteLength(JSON.stringify(spec)) > MAX_SPEC_BYTES) {
    throw new HoldfastError(
      "limit_exceeded",
      "The command and environment are over 3 MiB. Pass large data in a file or on stdin.",
    );
  }
  return spec;
}
