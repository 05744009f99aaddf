// The tools with no gateway. What a box has of this machine comes from the user's flags, and never from a tool's
// caller.
import { createHash } from "node:crypto";
import { HoldfastError } from "../api/errors.ts";
import type { BoxView, Input, OperationName, Output } from "../api/operations/all.ts";
import type { BoxInfo, CreateOptions } from "../api/types.ts";
import type { Box } from "../box/box.ts";
import { SYSTEM } from "../box/images/names.ts";
import type { Runtime } from "../box/runtime.ts";
import { checkInput } from "../remote/input.ts";
import { viewOf } from "../remote/views.ts";
import { WORK_ON_BOX, type WorkName } from "../remote/work.ts";
import { ignore } from "../support/async.ts";
import { quoted } from "../support/text.ts";
import type { Offer } from "./tools.ts";

/** Its value stands for what the flags grant. The tools see no other box, which may have been granted more. */
const GRANT_LABEL = "holdfast.mcp";
// Not cwd, which a policy may make writable.
const CREATE_FIELDS = ["name", "image", "cmd", "env", "labels"];
const NOT_LOCAL = ["ended", "lease", "detach", "generation", "label", "after"];

type Life = `sandboxes.${"create" | "list" | "get" | "start" | "stop" | "remove"}`;

export interface LocalOffer extends Offer {
  /** Removes the boxes that the tools can see. */
  removeAll(): Promise<void>;
}

function localView(info: BoxInfo): BoxView {
  return viewOf(info, { is_job: info.cmd.length > 0, terms: null, idled: null });
}

/** `grantKey` is the same whenever the flags are. */
export function localTools(runtime: Runtime, granted: CreateOptions, grantKey: string): LocalOffer {
  const own = { [GRANT_LABEL]: createHash("sha256").update(grantKey).digest("hex").slice(0, 32) };
  const find = async (name: string): Promise<Box> => {
    const box = await runtime.get(name);
    if (box && (await box.info()).labels[GRANT_LABEL] === own[GRANT_LABEL]) return box;
    throw new HoldfastError("not_found", `There is no sandbox ${quoted(name)}. list_sandboxes lists those there are.`);
  };
  // Naming a registry would be a way to the network, and a snapshot may hold any other box's files.
  const checkImage = (image: string | undefined) => {
    if (image === undefined || image === (granted.image ?? SYSTEM)) return granted.image;
    throw new HoldfastError(
      "permission_denied",
      "Only the image that `holdfast mcp` was given can be used. Ask the user to add --image.",
    );
  };
  const life: { [Name in Life]: (input: Input<Name>, signal: AbortSignal) => Promise<Partial<Output<Name>>> } = {
    async "sandboxes.create"({ name, image, cmd, env, labels }, signal) {
      const asked = { name, cmd, signal, image: checkImage(image) };
      const box = await runtime.create({
        ...granted,
        ...asked,
        env: { ...env, ...granted.env },
        labels: { ...labels, ...granted.labels, ...own },
      });
      await box.start().catch(async (error) => {
        await box.remove({ force: true }).catch(ignore);
        throw error;
      });
      return localView(await box.info());
    },
    "sandboxes.list": async ({ limit }) => ({
      items: (await runtime.list({ labels: own })).slice(-limit).map(localView),
      next: null,
    }),
    "sandboxes.get": async ({ sandbox }) => localView(await (await find(sandbox)).info()),
    "sandboxes.start": ({ sandbox }) => find(sandbox).then((box) => box.start().then(() => ({}))),
    "sandboxes.stop": ({ sandbox, grace_ms }) =>
      find(sandbox).then((box) => box.stop({ graceMs: grace_ms }).then(() => ({}))),
    "sandboxes.remove": ({ sandbox, force }) => find(sandbox).then((box) => box.remove({ force }).then(() => ({}))),
  };
  return {
    operations: [...Object.keys(life), ...Object.keys(WORK_ON_BOX)] as OperationName[],
    hasField: (operation, field) =>
      operation === "sandboxes.create" ? CREATE_FIELDS.includes(field) : !NOT_LOCAL.includes(field),
    async removeAll() {
      const remove = async ({ id }: BoxInfo) => (await runtime.get(id))?.remove({ force: true });
      await Promise.all((await runtime.list({ labels: own })).map(remove));
    },
    async invoke(operation, given, signal) {
      const input = checkInput(operation, given) as never;
      if (operation in life) return life[operation as Life](input, signal);
      return WORK_ON_BOX[operation as WorkName](await find(String(given.sandbox)), input, signal);
    },
  };
}
