// Fills a request's defaults from this machine and this process.
import { realpathSync } from "node:fs";
import { posix } from "node:path";
import { HoldfastError } from "../api/errors.ts";
import type { Mount } from "../api/types.ts";
import { systemUser } from "../image/system/identity.ts";
import { resolveSystemImage, type SystemImage } from "../image/system/system.ts";
import { errorCode, explained, invalid } from "../support/failures.ts";
import { quoted } from "../support/text.ts";
import { resolveHidden } from "./guards/hidden.ts";
import { imageUser } from "./images/identity.ts";
import { SYSTEM } from "./images/names.ts";
import type { Shelf, Taken } from "./images/shelf.ts";
import { NO_LIMITS } from "./limits/options.ts";
import type { Base, BoxSpec, CreateRequest } from "./spec.ts";

// Under what one frame carries, and over what Linux lets one program start with by default.
const MAX_SPEC_BYTES = 3 * 1024 * 1024;

export type Root = Base & Pick<BoxSpec, "user" | "cwd" | "hosted">;

function withRealSource(mount: Required<Mount>): Required<Mount> {
  if (!("source" in mount)) return mount;
  try {
    return { ...mount, source: realpathSync.native(mount.source) };
  } catch (error) {
    if (errorCode(error) !== "ENOENT") throw explained(`mount ${quoted(mount.source)}`, error);
    throw new HoldfastError("not_found", `Cannot mount ${quoted(mount.source)}: it does not exist. Make it first.`);
  }
}

/** With no image of its own, or with one that lies on it, a box has the machine's own software. */
function resolveRoot(request: CreateRequest, taken: Taken | null, hosted: SystemImage | undefined): Root {
  if (!taken) {
    const system = hosted ?? resolveSystemImage();
    const user = systemUser(system.caller, request.user);
    return { system, image: null, user, cwd: request.cwd ?? user.home };
  }
  const { manifest, defaults, overSystem } = taken.record.image;
  const { entrypoint, cmd } = request.entrypoint ? { entrypoint: [], cmd: [] } : defaults;
  const system = overSystem ? (hosted ?? resolveSystemImage()) : null;
  return {
    system,
    image: { name: taken.name, digest: manifest.digest, entrypoint, cmd, env: defaults.env },
    user: system
      ? systemUser(system.caller, request.user ?? (defaults.user || undefined))
      : imageUser(taken.record, request.user),
    cwd: request.cwd ?? posix.resolve("/", defaults.workingDir),
  };
}

/** `hosted` is the system image of a box that is not for this machine's user. */
export async function localRoot(shelf: Shelf, request: CreateRequest, hosted: SystemImage | undefined): Promise<Root> {
  const { image = SYSTEM } = request;
  const taken = image.trim() === SYSTEM ? null : await shelf.take(image, request);
  return { ...resolveRoot(request, taken, hosted), ...(hosted && { hosted: true }) };
}

export function checkSpec(spec: BoxSpec): BoxSpec {
  if ([...spec.entrypoint, ...spec.cmd][0] === "")
    throw invalid("The command is empty. Give at least a program's name.");
  if (Buffer.byteLength(JSON.stringify(spec)) <= MAX_SPEC_BYTES) return spec;
  throw new HoldfastError(
    "limit_exceeded",
    "The command, environment and inline files are over 3 MiB. Pass large data in a file or on stdin.",
  );
}

/** `findRoot` gives what comes of its image. */
export async function resolveSpec(request: CreateRequest, findRoot: () => Promise<Root>): Promise<BoxSpec> {
  const { entrypoint = [], cmd = [], driver = "namespace", accel } = request;
  // A slip in these is told before a long pull.
  if (accel && driver !== "vm")
    throw invalid('accel is for virtual machines. Choose the driver "vm" too, or leave it out.');
  const mounts = (request.mounts ?? []).map(withRealSource);
  const hide = resolveHidden(request.hide ?? [], mounts);
  return checkSpec({
    ...(await findRoot()),
    ids: null,
    driver,
    ...(accel && { accel }),
    entrypoint,
    cmd,
    tty: request.tty ?? null,
    stdin: request.stdin ?? null,
    env: request.env ?? {},
    mounts,
    hide,
    writableGit: request.writableGit ?? false,
    inlineFiles: request.inlineFiles ?? {},
    sshAgent: request.sshAgent ?? null,
    limits: request.limits ?? NO_LIMITS,
    labels: request.labels ?? {},
    timeoutMs: request.timeoutMs ?? null,
    detach: request.detach ?? false,
    autoRemove: request.autoRemove ?? false,
    network: null,
    restrictions: null,
  });
}
