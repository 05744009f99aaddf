// A Pod's volumes, as folders of the node. Those made from Secrets and ConfigMaps are written once.
import * as fs from "node:fs";
import { dirname, join } from "node:path";
import { Obstacle } from "./obstacle.js";
import { contentsOf, fieldOf } from "./references.js";

const SETGID = 0o2000;

// A kubelet tells of this only in an event.
const notYet = () => new Obstacle("ContainerCreating");

async function keysAsFiles(api, pod, kind, { name, secretName, items, optional }) {
  const contents = (await contentsOf(api, pod, kind, name ?? secretName)) ?? (optional && {});
  if (!contents) throw notYet();
  const wanted = items ?? Object.keys(contents).map((key) => ({ key, path: key }));
  if (!optional && wanted.some(({ key }) => !contents[key])) throw notYet();
  return wanted.map((item) => ({ ...item, content: contents[item.key] })).filter(({ content }) => content);
}

async function tokenAsFile(api, { metadata, spec }, { path, audience, expirationSeconds }) {
  const account = `/api/v1/namespaces/${metadata.namespace}/serviceaccounts/${spec.serviceAccountName}`;
  const boundObjectRef = { apiVersion: "v1", kind: "Pod", name: metadata.name, uid: metadata.uid };
  const request = { spec: { audiences: audience ? [audience] : [], expirationSeconds, boundObjectRef } };
  const answer = await api.create(`${account}/token`, request).catch(() => Promise.reject(notYet()));
  return [{ path, content: answer.status.token }];
}

/** Takes a volume, or one source of a projected one. Resolves to a list of { path, content, mode }. */
async function filesOf(api, pod, { secret, configMap, downwardAPI, serviceAccountToken, projected, name }) {
  if (secret) return keysAsFiles(api, pod, "secret", secret);
  if (configMap) return keysAsFiles(api, pod, "configmap", configMap);
  if (downwardAPI) return downwardAPI.items.map((item) => ({ ...item, content: fieldOf(pod, item.fieldRef) }));
  if (serviceAccountToken) return tokenAsFile(api, pod, serviceAccountToken);
  if (projected) return (await Promise.all(projected.sources.map((source) => filesOf(api, pod, source)))).flat();
  throw new Error(`The stand-in node does not know the kind of the volume "${name}".`);
}

/** As under a kubelet, what a container finds are links into "..data". */
function writeFiles(folder, files, defaultMode, fsGroup) {
  fs.rmSync(folder, { recursive: true, force: true });
  fs.mkdirSync(folder, { recursive: true });
  for (const { path, content, mode = defaultMode } of files) {
    const file = join(folder, "..data", path);
    fs.mkdirSync(dirname(file), { recursive: true });
    fs.writeFileSync(file, content);
    fs.chownSync(file, 0, fsGroup ?? 0);
    fs.chmodSync(file, fsGroup === undefined ? mode : mode | 0o440);
  }
  for (const name of new Set(files.map(({ path }) => path.split("/")[0])))
    fs.symlinkSync(`..data/${name}`, join(folder, name));
}

function shareWith(fsGroup, folder) {
  if (fsGroup === undefined) return;
  fs.chownSync(folder, -1, fsGroup);
  fs.chmodSync(folder, fs.statSync(folder).mode | SETGID | 0o070);
}

export function makeEmptyFolder(folder, mode = 0o777) {
  fs.mkdirSync(folder, { recursive: true });
  fs.chmodSync(folder, mode);
  return folder;
}

async function claimedFolder(api, pod, { claimName }) {
  const claim = await api.find(`/api/v1/namespaces/${pod.metadata.namespace}/persistentvolumeclaims/${claimName}`);
  if (!claim?.spec.volumeName) throw notYet();
  return (await api.get(`/api/v1/persistentvolumes/${claim.spec.volumeName}`)).spec.hostPath.path;
}

async function prepare(api, pod, volume, folders) {
  const { name, emptyDir, persistentVolumeClaim: claim } = volume;
  const { fsGroup } = pod.spec.securityContext ?? {};
  const own = join(emptyDir?.medium === "Memory" ? folders.memory : folders.disk, "volumes", name);
  if (emptyDir || claim) {
    const path = claim ? await claimedFolder(api, pod, claim) : makeEmptyFolder(own);
    shareWith(fsGroup, path);
    return { path, readOnly: !!claim?.readOnly };
  }
  const files = await filesOf(api, pod, volume);
  const { defaultMode } = volume.secret ?? volume.configMap ?? volume.downwardAPI ?? volume.projected;
  writeFiles(own, files, defaultMode, fsGroup);
  return { path: own, readOnly: true };
}

/** `folders` is the Pod's { disk, memory }. Resolves to each volume's { path, readOnly }, by its name. */
export async function prepareVolumes(api, pod, folders) {
  const volumes = new Map();
  for (const volume of pod.spec.volumes ?? []) volumes.set(volume.name, await prepare(api, pod, volume, folders));
  return volumes;
}

/** A list of { source, target, readOnly }. A subPath that is not there is made, with the mode of its volume. */
export function bindsOf({ volumeMounts = [] }, volumes) {
  return volumeMounts.map(({ name, mountPath, subPath = "", readOnly }) => {
    const volume = volumes.get(name);
    const source = join(volume.path, subPath);
    if (!fs.existsSync(source)) makeEmptyFolder(source, fs.statSync(volume.path).mode);
    return { source, target: mountPath, readOnly: readOnly || volume.readOnly };
  });
}
