// Makes a new box's options whole for a gateway, which reads no file, variable or setting of this machine's.
import { HoldfastError } from "../api/errors.ts";
import type { Given } from "../api/operations/all.ts";
import type { CollectOptions } from "../api/types.ts";
import { loadPreparing } from "../box/bundles/load.ts";
import { defaultHome } from "../box/home.ts";
import { TOOL_PRESETS } from "../box/network/options.ts";
import type { CreateRequest } from "../box/spec.ts";
import { snakeKeys } from "../support/casing.ts";
import { invalid } from "../support/failures.ts";
import type { Fields } from "../support/json.ts";

type Warn = (message: string) => void;

export function hostOnlyError(what: string, wayOut: string): HoldfastError {
  return new HoldfastError("permission_denied", `A gateway's boxes cannot have ${what}. ${wayOut}`);
}

function refuseHostOptions({ mounts, hide, sshAgent, ports, hostPorts, hostAddress, accel }: CreateRequest): void {
  if (mounts?.some((mount) => "source" in mount) || hide?.length) {
    throw hostOnlyError(
      "a path of the host mounted",
      "Mount a volume, or use `holdfast cp`; if holdfast.yaml asks for it, add --no-project-config. " +
        "For a box on this machine, set HOLDFAST_URL=local.",
    );
  }
  if (accel) throw hostOnlyError("a choice of accelerator", "Its operator makes that, with HOLDFAST_ACCEL.");
  if (sshAgent) throw hostOnlyError("the host's SSH agent", "Give it a token with --secret.");
  if (ports?.length) throw hostOnlyError("a port of the host", "Use `holdfast forward`, or a workspace's ports.");
  if (hostPorts?.length || hostAddress) throw hostOnlyError("a way to the host's ports", "Allow a host by its name.");
}

/** A file is read here, so that what is wrong with it is told by its lines. */
export async function policyData(policy: string | object): Promise<Fields> {
  return typeof policy === "string" ? { ...(await loadPreparing()).loadPolicy(policy).document } : { ...policy };
}

function variable(name: string, env: Record<string, string>): string | undefined {
  return [env, process.env].find((source) => Object.hasOwn(source, name))?.[name];
}

/** The gateway takes their credentials from the box's variables, and leaves placeholders there. */
async function providersOf({ providers = [], env = {} }: CreateRequest) {
  const loaded = await Promise.all(
    providers.map(async (each) => (await loadPreparing()).loadProvider(defaultHome(), each)),
  );
  const names = loaded.flatMap(({ provider }) => provider.credentials.flatMap(({ variables }) => variables));
  const values = names.flatMap((name) => (variable(name, env) ? [[name, variable(name, env)]] : []));
  return { documents: loaded.map(({ document }) => document as Fields), env: Object.fromEntries(values) as typeof env };
}

async function presetsOf({ presets = [] }: CreateRequest, warn: Warn) {
  const isTool = (name: string) => TOOL_PRESETS.includes(name.trim().toLowerCase());
  const asked = await Promise.all(
    presets.filter(isTool).map(async (name) => (await loadPreparing()).resolvePreset(name)),
  );
  if (asked.some(({ hostPorts }) => hostPorts.length > 0)) {
    throw hostOnlyError("a mirror on this machine's localhost", "In place of the preset, allow the registry's host.");
  }
  for (const { warnings } of asked) warnings.forEach(warn);
  return {
    fixed: presets.filter((name) => !isTool(name)),
    places: asked.flatMap(({ places }) => places),
    env: Object.assign({}, ...asked.map(({ env }) => env)) as Record<string, string>,
  };
}

export async function sandboxRequest(request: CreateRequest, warn: Warn): Promise<Given<"sandboxes.create">> {
  refuseHostOptions(request);
  const { hide, writableGit, sshAgent, ports, hostPorts, hostAddress, accel, signal, onProgress, ...given } = request;
  // `runtime.run` has these in the same object.
  const { input, check, maxOutputBytes, ...carried }: typeof given & CollectOptions = given;
  const { policy, secrets, env = {}, allow = [], limits, idle, tty, mounts } = carried;
  const [providers, presets] = await Promise.all([providersOf(request), presetsOf(request, warn)]);
  return {
    ...snakeKeys(carried),
    tty: tty ?? undefined,
    idle: idle === null ? "none" : idle,
    limits: limits && Object.fromEntries(Object.entries(limits).filter(([, amount]) => amount !== null)),
    mounts: mounts?.filter((mount) => "volume" in mount),
    env: { ...presets.env, ...providers.env, ...env },
    policy: policy === undefined ? undefined : await policyData(policy),
    allow: [...allow, ...presets.places],
    presets: presets.fixed,
    providers: providers.documents,
    secrets: secrets?.map(({ name, hosts, stable, value = variable(name, env) }) => {
      // The name is not shown, as it may be a value in the wrong place.
      if (value === undefined) throw invalid("A secret has no value. Export the variable that it names first.");
      return { name, hosts: [...hosts], stable, value };
    }),
  };
}
