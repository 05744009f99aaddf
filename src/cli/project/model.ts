// What a holdfast.yaml asks for, in the words of the flags that do the same.
import type { PolicyDocument } from "../../api/policy.ts";
import { shellWord } from "../../support/text.ts";

export const PROJECT_FILE = "holdfast.yaml";

/** Each has a volume of the project's own, and the variables that lead its tools there. */
export const CACHES = {
  npm: { npm_config_cache: "npm", npm_config_store_dir: "pnpm", YARN_CACHE_FOLDER: "yarn" },
  pip: { PIP_CACHE_DIR: "pip", UV_CACHE_DIR: "uv" },
  cargo: { CARGO_HOME: "cargo" },
};

export interface Project {
  /** The file's. It is a real path, as are those in `volumes`. */
  folder: string;
  here?: boolean;
  review?: boolean;
  image?: string;
  driver?: "vm" | "namespace";
  presets?: string[];
  allow?: string[];
  allowInternet?: boolean;
  policy?: PolicyDocument;
  secrets?: Record<string, string[]>;
  github?: string[];
  ports?: string[];
  hostPorts?: number[];
  caches?: (keyof typeof CACHES)[];
  volumes?: string[];
  hide?: string[];
  env?: Record<string, string>;
  limits?: { memory?: string; cpus?: string; pids?: string; disk?: string };
}

/** A line for each thing that it does. No comment, alias or long run of blank lines can hide one of these. */
export function effectsOf(project: Project): string[] {
  const each = (flag: string, values: readonly (string | number)[] = []) =>
    values.map((value) => `${flag} ${shellWord(String(value))}`);
  const pairs = (map: Record<string, unknown> = {}, joint: string) =>
    Object.entries(map).map((pair) => pair.join(joint));
  return [
    ...(project.here ? [project.review ? "--review" : "--here"] : []),
    ...each("--image", project.image ? [project.image] : []),
    ...each("--driver", project.driver ? [project.driver] : []),
    ...each("--preset", project.presets),
    ...each("--allow", project.allow),
    ...(project.allowInternet ? ["--allow-internet"] : []),
    ...(project.policy ? [`--policy ${JSON.stringify(project.policy)}`] : []),
    ...each("--secret", pairs(project.secrets, "@")),
    ...each("--github", project.github),
    ...each("--publish", project.ports),
    ...each("--host-port", project.hostPorts),
    ...each("--volume", project.volumes),
    ...each("--hide", project.hide),
    ...each("--env", pairs(project.env, "=")),
    ...Object.entries(project.limits ?? {}).flatMap(([name, value]) => each(`--${name}`, [value])),
    ...each("a cache volume for", project.caches),
  ];
}

/** Whether a box would be the freer without it, other than by what it hides. */
export function holdsBack({ review, driver, policy, limits = {}, volumes = [] }: Project): boolean {
  const isLimited = Object.values(limits).some((limit) => limit !== undefined);
  return !!review || driver === "vm" || !!policy || isLimited || volumes.some((mount) => !mount.endsWith(":rw"));
}
