// What a trusted holdfast.yaml adds to a box. A whole team shares that file, so what this machine lacks is left out.

import { createServer } from "node:net";
import { posix } from "node:path";
import type { PublishedPort, Secret } from "../../api/network.ts";
import type { CreateOptions, Mount } from "../../api/types.ts";
import { isMissing } from "../../box/guards/hidden.ts";
import { realPath } from "../../support/links.ts";
import { isWithin } from "../../support/paths.ts";
import { hostAndPort, shortHash, slug } from "../../support/text.ts";
import { limitOptions } from "../limit-flags.ts";
import { parsePublished } from "../network-flags.ts";
import { warn } from "../report.ts";
import { parseMount } from "../values.ts";
import { CACHES, PROJECT_FILE, type Project } from "./model.ts";

const CACHE_FOLDER = "/var/cache/holdfast";

function isFree({ address, host }: Required<PublishedPort>): Promise<boolean> {
  return new Promise((resolve) => {
    const server = createServer().on("error", () => resolve(false));
    server.listen({ host: address, port: host, exclusive: true }, () => server.close(() => resolve(true)));
  });
}

/** The project's other box may have one. */
async function freePorts({ ports = [] }: Project, given: CreateOptions): Promise<PublishedPort[]> {
  const free: PublishedPort[] = [];
  for (const port of ports.map((text) => parsePublished(text, "ports"))) {
    if (given.ports?.some(({ host }) => host === port.host)) continue;
    if (await isFree(port)) free.push(port);
    else
      warn(`${hostAndPort(port.address, port.host)} is taken, so this box does not get that port of ${PROJECT_FILE}.`);
  }
  return free;
}

function secretsAtHand({ secrets = {} }: Project, given: CreateOptions): Secret[] {
  return Object.entries(secrets).flatMap(([name, hosts]) => {
    if (given.secrets?.some((secret) => secret.name === name)) return [];
    if (given.env?.[name] || process.env[name]) return { name, hosts };
    warn(`${PROJECT_FILE} names the secret ${name}, which is not set, so the box does without it.`);
    return [];
  });
}

/** One project's packages must not be able to poison another's. */
function cachesOf({ caches = [], folder }: Project): { mounts: Mount[]; env: Record<string, string> } {
  const owner = `${slug(posix.basename(folder))}-${shortHash(folder)}`;
  const variablesOf = (tool: keyof typeof CACHES) =>
    Object.entries(CACHES[tool]).map(([name, part]) => [name, `${CACHE_FOLDER}/${tool}/${part}`]);
  return {
    mounts: [...new Set(caches)].map((tool) => ({ volume: `${owner}-${tool}`, target: `${CACHE_FOLDER}/${tool}` })),
    env: Object.fromEntries(caches.flatMap(variablesOf)),
  };
}

/** `given` is what the flags say, which wins wherever both cannot hold. */
export async function projectOptions(project: Project, given: CreateOptions): Promise<CreateOptions> {
  const { image, driver, presets, allow, allowInternet, hostPorts } = project;
  const caches = cachesOf(project);
  const isTaken = ({ target }: Mount) => given.mounts?.some((mount) => mount.target === target);
  const mounts = [...caches.mounts, ...(project.volumes ?? []).map(parseMount)].filter((mount) => !isTaken(mount));
  const sources = [...mounts, ...(given.mounts ?? [])].flatMap((mount) =>
    "source" in mount ? realPath(mount.source) : [],
  );
  return {
    image,
    driver,
    presets,
    allow,
    allowInternet,
    hostPorts,
    mounts,
    policy: project.policy,
    secrets: secretsAtHand(project, given),
    ports: await freePorts(project, given),
    hide: project.hide?.filter((path) => !isMissing(path) && sources.some((source) => isWithin(path, source))),
    env: { ...caches.env, ...project.env },
    limits: limitOptions(project.limits ?? {}),
  };
}
