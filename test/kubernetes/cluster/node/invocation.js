// What a container runs, with which variables, and as whom.
import * as fs from "node:fs";
import { join } from "node:path";
import { API_SERVICE_ADDRESS } from "../addresses.js";
import { hostnameOf } from "./namespaces.js";
import { Obstacle } from "./obstacle.js";
import { contentsOf, fieldOf } from "./references.js";

const USUAL_PATH = "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

const misconfigured = (message) => new Obstacle("CreateContainerConfigError", message);

/** "$(NAME)" is replaced if there is such a variable, and "$$" is one dollar sign. */
function expand(text, variables) {
  return text.replace(/\$\$|\$\(([^)]*)\)/g, (whole, name) => (whole === "$$" ? "$" : (variables.get(name) ?? whole)));
}

async function valueFrom(api, pod, { fieldRef, secretKeyRef, configMapKeyRef }) {
  if (fieldRef) return fieldOf(pod, fieldRef);
  if (!secretKeyRef && !configMapKeyRef) throw misconfigured("The stand-in node does not know that kind of variable.");
  const [kind, { name, key, optional }] = secretKeyRef ? ["secret", secretKeyRef] : ["configmap", configMapKeyRef];
  const contents = await contentsOf(api, pod, kind, name);
  if (contents?.[key] || optional) return contents?.[key]?.toString();
  throw misconfigured(contents ? `couldn't find key ${key} in ${kind} ${name}` : `${kind} "${name}" not found`);
}

async function variablesOf(api, pod, { env = [], envFrom = [] }) {
  const variables = new Map(
    Object.entries({ KUBERNETES_SERVICE_HOST: API_SERVICE_ADDRESS, KUBERNETES_SERVICE_PORT: "443" }),
  );
  for (const { prefix = "", secretRef, configMapRef } of envFrom) {
    const [kind, { name, optional }] = secretRef ? ["secret", secretRef] : ["configmap", configMapRef];
    const contents = await contentsOf(api, pod, kind, name);
    if (!contents && !optional) throw misconfigured(`${kind} "${name}" not found`);
    for (const [key, bytes] of Object.entries(contents ?? {})) variables.set(prefix + key, bytes.toString());
  }
  for (const { name, value = "", valueFrom: source } of env) {
    const found = source ? await valueFrom(api, pod, source) : expand(value, variables);
    if (found !== undefined) variables.set(name, found);
  }
  return variables;
}

/** The fields of the line, in an image's passwd or group, that has this name or number. */
function entryOf(image, file, who) {
  const path = join(image.root, "etc", file);
  const lines = fs.existsSync(path) ? fs.readFileSync(path, "utf8").split("\n") : [];
  return lines.map((line) => line.split(":")).find(([name, , id]) => name === who || id === who);
}

function userOf(image, { runAsUser, runAsGroup, runAsNonRoot, fsGroup, supplementalGroups = [] }) {
  const [user, group] = `${runAsUser ?? (image.config.User || 0)}`.split(":");
  const account = entryOf(image, "passwd", user);
  const uid = Number(account?.[2] ?? user);
  const gid = runAsGroup ?? Number(group ? (entryOf(image, "group", group)?.[2] ?? group) : (account?.[3] ?? 0));
  if (Number.isNaN(uid + gid)) throw new Obstacle("CreateContainerError", `no such user: ${image.config.User}`);
  if (runAsNonRoot && uid === 0) throw misconfigured("container has runAsNonRoot and image will run as root");
  return { uid, gid, additionalGids: [gid, ...(fsGroup === undefined ? [] : [fsGroup]), ...supplementalGroups] };
}

/** Resolves to { args, env, cwd, user }, as an OCI runtime takes them. */
export async function invocationOf(api, pod, container, image) {
  const { Entrypoint, Cmd, Env, WorkingDir } = image.config;
  const variables = await variablesOf(api, pod, container);
  const [command, args] = [container.command, container.args].map((words) => words?.map((it) => expand(it, variables)));
  const words = [...(command ?? Entrypoint ?? []), ...(args ?? (command ? [] : (Cmd ?? [])))];
  if (words.length === 0) throw new Obstacle("CreateContainerError", "no command specified");
  const settings = [
    USUAL_PATH,
    `HOSTNAME=${hostnameOf(pod)}`,
    ...(Env ?? []),
    ...[...variables].map((it) => it.join("=")),
  ];
  return {
    args: words,
    env: [...new Map(settings.map((setting) => [setting.split("=")[0], setting])).values()],
    cwd: container.workingDir || WorkingDir || "/",
    user: userOf(image, { ...pod.spec.securityContext, ...container.securityContext }),
  };
}
