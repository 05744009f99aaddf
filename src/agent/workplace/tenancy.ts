// Which box a run works in, and what becomes of that box afterwards.

import { existsSync, readFileSync, renameSync } from "node:fs";
import { HoldfastError } from "../../api/errors.ts";
import type { Box } from "../../box/box.ts";
import { missingError } from "../../box/describe.ts";
import type { Runtime } from "../../box/runtime.ts";
import { isUnderReview } from "../../box/spec.ts";
import { ignore } from "../../support/async.ts";
import { errorMessage, invalid } from "../../support/failures.ts";
import { replaceFile } from "../../support/files.ts";
import { quoted } from "../../support/text.ts";
import type { SecretMask } from "../mask.ts";
import type { Plan } from "../plan.ts";
import type { Session } from "../sessions/session.ts";
import { boxOptions, fingerprintOf, OPTIONS_LABEL, SESSION_LABEL } from "./box-options.ts";
import { enterBox } from "./boxed.ts";
import { exposedIn, type OwnFiles } from "./guards.ts";
import { type Leavings, SWEEP, SWEEP_PATIENCE_MS, type Workplace } from "./workplace.ts";

const NOTHING: Leavings = { box: null, patch: null };

export interface Lodging {
  plan: Plan;
  session: Session;
  mask: SecretMask;
  signal: AbortSignal;
  warn(message: string): void;
  ownFiles: OwnFiles;
  /** Called once the tools are done with a box, while it still runs. */
  onLeave(box: Box): Promise<void>;
}

interface Stay {
  box: Box;
  /** Runs once the box is up. */
  prepare?(): Promise<void>;
  leave(): Promise<Leavings>;
  /** Undoes a stay that could not begin. */
  abandon?(): Promise<void>;
}

async function create(runtime: Runtime, lodging: Lodging, more: { name?: string; autoRemove?: boolean }): Promise<Box> {
  const { plan, session, ownFiles, warn, signal } = lodging;
  const options = await boxOptions(plan, session.id, ownFiles, warn);
  return runtime.create({ ...options, ...more, signal, onProgress: plan.onProgress });
}

/** The work is in the real folder, so the box goes with the run, however that ends. */
async function passingStay(runtime: Runtime, lodging: Lodging): Promise<Stay> {
  const { id, isResumed } = lodging.session;
  // A run that is killed between making its box and booting it leaves that.
  for (const left of isResumed ? await runtime.list({ labels: { [SESSION_LABEL]: id } }) : []) {
    if (left.autoRemove && left.status === "created") await (await runtime.get(left.id))?.remove().catch(ignore);
  }
  const box = await create(runtime, lodging, { autoRemove: true });
  const remove = () => box.remove({ force: true });
  return { box, leave: () => remove().then(() => NOTHING), abandon: remove };
}

/** The box is the user's. It stays up, as after `holdfast exec`, and loses only this session's processes. */
async function guestStay(runtime: Runtime, name: string, lodging: Lodging): Promise<Stay> {
  const { plan, session, ownFiles, mask, warn } = lodging;
  const box = await runtime.get(name, { detach: true });
  if (!box) throw missingError(name);
  const info = await box.info();
  if (plan.patch && !isUnderReview(info)) {
    throw invalid(`The box ${quoted(name)} has no folder under review, so it gives no patch. Create it with --review.`);
  }
  for (const path of exposedIn(info, ownFiles, plan.home, mask)) {
    warn(`The box can change ${quoted(path)}, and so how the agent runs the next time.`);
  }
  const sweep = () =>
    box.run(["sh", "-c", SWEEP, "sh", session.id], { timeoutMs: SWEEP_PATIENCE_MS }).then(ignore, ignore);
  const leave = async () => {
    await sweep();
    return { box: box.name, patch: plan.patch ? (await box.diff()).patch : null };
  };
  return { box, prepare: session.isResumed ? sweep : undefined, leave };
}

/** The work is in the box. So that outlives a killed run, under a name by which the next finds it. */
async function lastingBox(
  runtime: Runtime,
  lodging: Lodging,
  isSuperseded = false,
): Promise<Pick<Stay, "box" | "abandon"> & { isNew: boolean }> {
  const name = `agent-${lodging.session.id}`;
  const earlier = lodging.session.isResumed ? await runtime.get(name) : null;
  if (earlier && !isSuperseded) {
    // A flag that is left out could be one that narrows it.
    if ((await earlier.info()).labels[OPTIONS_LABEL] !== fingerprintOf(lodging.plan)) {
      throw invalid(
        `The session's work is in the box ${name}, which was made with other flags. Give the same image, mounts, ` +
          `limits and network again. \`holdfast allow ${name} HOST\` lets it reach more.`,
      );
    }
    await earlier.stop({ graceMs: 0 });
    return { box: earlier, isNew: false };
  }
  await earlier?.remove({ force: true });
  const box = await create(runtime, lodging, { name });
  return { box, isNew: true, abandon: () => box.remove({ force: true }) };
}

function keptAfter(box: Box): (error: unknown) => never {
  return (error) => {
    throw new HoldfastError("io", `${errorMessage(error)} The work is kept in the box ${box.name}.`, { cause: error });
  };
}

async function reviewStay(runtime: Runtime, lodging: Lodging): Promise<Stay> {
  const { plan, session, warn } = lodging;
  const { box, isNew, abandon } = await lastingBox(runtime, lodging);
  if (isNew && session.isResumed) warn("This session has no box left, so it goes on from the folder as that is now.");
  const leave = async () => {
    await box.stop({ graceMs: 0 });
    const { changes, skipped, patch } = await box.diff({ patch: plan.patch }).catch(keptAfter(box));
    const holdsWork = changes.length + skipped.length > 0;
    if (!holdsWork) await box.remove();
    return { box: holdsWork ? box.name : null, patch: plan.patch ? patch : null };
  };
  return { box, leave, abandon };
}

async function patchAgainstImage(runtime: Runtime, box: Box, folder: string, user: Plan["box"]): Promise<Buffer> {
  const { imageDigest, image } = await box.info();
  const as = typeof user === "object" ? user.user : undefined;
  const origin = await runtime.create({ image: imageDigest ?? image, user: as, entrypoint: [], autoRemove: true });
  try {
    await origin.start();
    return await box.patchAgainst(origin, folder);
  } finally {
    await origin.remove({ force: true });
  }
}

async function applyPatch(box: Box, folder: string, path: string): Promise<void> {
  const input = readFileSync(path);
  if (input.length === 0) return;
  // In a subfolder of a repository, git would skip every path.
  const { exitCode, stderr } = await box.run(["git", "apply"], { cwd: folder, input, env: { GIT_DIR: "/dev/null" } });
  if (exitCode === 0) return;
  const said = quoted(stderr.trim());
  throw invalid(`Cannot resume: \`git apply\` in the box did not take ${quoted(path)}: ${said}. Begin a new session.`);
}

/**
 * A harness runs thousands of these, so the box goes once its patch is stored. While that file is there it is the work,
 * whatever box a kill has left, and a later run starts from it.
 */
async function imageStay(runtime: Runtime, folder: string, lodging: Lodging): Promise<Stay> {
  const { plan, session, mask, warn } = lodging;
  const saved = `${session.folder}/changes.patch`;
  const isSaved = existsSync(saved);
  const { box, isNew, abandon } = await lastingBox(runtime, lodging, isSaved);
  if (isNew && session.isResumed && !isSaved)
    warn("This session has no box left, so it goes on from the image as that is.");
  const restore = async () => {
    await applyPatch(box, folder, saved);
    renameSync(saved, `${session.folder}/earlier.patch`);
  };
  const leave = async () => {
    await box.stop({ graceMs: 0 });
    if (!plan.patch) return { box: box.name, patch: null };
    const patch = await patchAgainstImage(runtime, box, folder, plan.box).catch(keptAfter(box));
    // Masked, it is no longer the whole work.
    if (!mask.bytes(patch).equals(patch)) return { box: box.name, patch };
    await replaceFile(saved, patch).catch(keptAfter(box));
    await box.remove();
    return { box: null, patch };
  };
  return { box, prepare: isSaved ? restore : undefined, leave, abandon };
}

function stayFor(runtime: Runtime, lodging: Lodging): Promise<Stay> {
  const { box, workdir, review } = lodging.plan;
  if (typeof box === "string") return guestStay(runtime, box, lodging);
  if (workdir !== undefined) return imageStay(runtime, workdir, lodging);
  return review ? reviewStay(runtime, lodging) : passingStay(runtime, lodging);
}

/** It takes the runtime over. If it fails, there is no other place to fall back on. */
export async function lodge(runtime: Runtime, lodging: Lodging): Promise<Workplace> {
  const { plan, session, mask, signal, onLeave } = lodging;
  let stay: Stay | undefined;
  try {
    stay = await stayFor(runtime, lodging);
    const { box, leave: vacate } = stay;
    const leave = async () => {
      await onLeave(box).catch(ignore);
      return vacate().finally(() => runtime.close());
    };
    const isOwn = typeof plan.box !== "string";
    const env = mask.without(plan.env);
    const place = await enterBox({ box, workdir: plan.workdir, sessionId: session.id, env, isOwn, leave }, signal);
    await stay.prepare?.();
    return place;
  } catch (error) {
    await stay?.abandon?.().catch(ignore);
    await runtime.close();
    throw error;
  }
}
