// The Pod that is one generation of a box, and its Secrets. It needs no more than Pod Security's "baseline".
import { randomBytes } from "node:crypto";
import type {
  V1Container,
  V1PodTemplateSpec,
  V1ResourceRequirements,
  V1SecurityContext,
  V1Volume,
  V1VolumeMount,
} from "@kubernetes/client-node";
import { HOSTNAME } from "../../../image/system/system.ts";
import type { BoxSpec } from "../../spec.ts";
import { DOOR_FOLDER, DOOR_USER, doorScript, IMAGES_KEEPER, TLS_FOLDER } from "./door.ts";
import { referenceOf } from "./images.ts";
import {
  Annotation,
  Container,
  claimName,
  digestOf,
  Label,
  labelValue,
  OBJECT_VERSION,
  ownLabels,
  Port,
} from "./names.ts";
import { planOf } from "./plan.ts";
import type { ClusterSettings } from "./settings.ts";

// The keeper gives a box 10 s to stop, and a gateway needs a moment more to fetch its last output.
export const GRACE_SECONDS = 15;
// The root of a disk has lost+found, which would keep a home from being empty.
const CLAIMS_FOLDER = "files";

// The keeper's. The box's root has all but the last, and having less is what keeps it out of the keeper.
const CAPABILITIES = [
  "CHOWN",
  "DAC_OVERRIDE",
  "FOWNER",
  "FSETID",
  "KILL",
  "SETGID",
  "SETUID",
  "SETPCAP",
  "NET_BIND_SERVICE",
  "SYS_CHROOT",
  "AUDIT_WRITE",
  "SETFCAP",
];

const POWERLESS: V1SecurityContext = {
  runAsUser: DOOR_USER,
  runAsGroup: DOOR_USER,
  runAsNonRoot: true,
  allowPrivilegeEscalation: false,
  readOnlyRootFilesystem: true,
  capabilities: { drop: ["ALL"] },
};

// A mesh's proxy would listen on the box's own loopback, and answer in the door's place.
const OUTSIDE_MESHES = {
  labels: { "sidecar.istio.io/inject": "false", "istio.io/dataplane-mode": "none" },
  annotations: { "linkerd.io/inject": "disabled" },
};

export interface PodOrder {
  orgId: string;
  id: string;
  name: string;
  spec: BoxSpec;
  /** Null for a helper. */
  generation: number | null;
}

/** Whoever asks for the same Pod gives it the same name, so it is made once. A helper is its caller's alone. */
export function podName({ id, spec, generation }: PodOrder, route: string): string {
  if (generation === null) return `hf-${id}-files-${route.slice(-6)}`;
  const { image, mounts, limits, restrictions, inlineFiles, memoryFolders } = spec;
  const fixed = [
    image?.digest,
    mounts,
    limits,
    restrictions?.paths,
    restrictions?.required,
    inlineFiles,
    memoryFolders,
  ];
  return `hf-${id}-${generation}-${digestOf(JSON.stringify(fixed), 6)}`;
}

export function inlineSecretName(route: string): string {
  return `${route}-files`;
}

/** A Secret's keys cannot be paths. */
export function inlineSecretFiles({ inlineFiles }: BoxSpec): Record<string, string> {
  return Object.fromEntries(Object.values(inlineFiles).map((text, index) => [`file-${index}`, text]));
}

/** What a box is limited to is set aside for it too, as its org's quota counts it. */
function resourcesOf(
  { limits: { memory, cpus, disk } }: BoxSpec,
  usual: V1ResourceRequirements,
): V1ResourceRequirements {
  const own = {
    ...(memory && { memory: `${memory}` }),
    ...(cpus && { cpu: `${Math.ceil(cpus * 1000)}m` }),
    ...(disk && { "ephemeral-storage": `${disk}` }),
  };
  return { requests: { ...usual.requests, ...own }, limits: { ...usual.limits, ...own } };
}

function storageOf({ orgId, spec }: PodOrder, route: string): { volumes: V1Volume[]; mounts: V1VolumeMount[] } {
  const claimed = spec.mounts.filter((mount) => "volume" in mount);
  const claims = [...new Set(claimed.map(({ volume }) => volume))];
  const isCovered = (path: string) => spec.mounts.some(({ target }) => target === path);
  const inMemory = [...(spec.memoryFolders ?? []), "/dev/shm"].filter((path) => !isCovered(path));
  const inline = Object.keys(spec.inlineFiles);
  const volumes: V1Volume[] = [
    ...claims.map((volume, index) => ({
      name: `claim-${index}`,
      persistentVolumeClaim: { claimName: claimName(orgId, volume) },
    })),
    ...inMemory.map((_, index) => ({ name: `memory-${index}`, emptyDir: { medium: "Memory" } })),
    ...(inline.length > 0 ? [{ name: "inline", secret: { secretName: inlineSecretName(route) } }] : []),
  ];
  const mounts: V1VolumeMount[] = [
    ...claimed.map(({ volume, target, mode }) => ({
      name: `claim-${claims.indexOf(volume)}`,
      mountPath: target,
      subPath: CLAIMS_FOLDER,
      readOnly: mode === "ro",
    })),
    ...inMemory.map((mountPath, index) => ({ name: `memory-${index}`, mountPath })),
    ...inline.map((mountPath, index) => ({ name: "inline", mountPath, subPath: `file-${index}`, readOnly: true })),
  ];
  return { volumes, mounts: mounts.sort((a, b) => a.mountPath.length - b.mountPath.length) };
}

function ownContainer(
  settings: ClusterSettings,
  name: string,
  script: string,
  more: Partial<V1Container>,
): V1Container {
  const { image, imagePullPolicy, doorResources: resources } = settings;
  return {
    name,
    image,
    imagePullPolicy,
    resources,
    securityContext: POWERLESS,
    command: ["sh", "-c", script],
    ...more,
  };
}

/** The box's command, variables and policy are not in it. They go to the keeper, by the door. */
export function templateOf(settings: ClusterSettings, order: PodOrder, route: string): V1PodTemplateSpec {
  const { orgId, id, name, spec, generation } = order;
  const [storage, isHelper] = [storageOf(order, route), generation === null];
  // A runtime follows the image's links as it mounts. With a name that could be foreseen, a link and a volume would put
  // another program in the keeper's place.
  const ownFolder = `/.holdfast-${randomBytes(8).toString("hex")}`;
  const [binFolder, handoverFolder] = [`${ownFolder}/bin`, `${ownFolder}/door`];
  const doorMount = { name: "door", mountPath: DOOR_FOLDER };
  const copying = `cp ${IMAGES_KEEPER} ${binFolder}/keeper && cd ${DOOR_FOLDER} && mkdir -p in own`;
  const keeper = ownContainer(settings, Container.keeper, copying, {
    volumeMounts: [{ name: "keeper", mountPath: binFolder }, doorMount],
  });
  const box: V1Container = {
    name: Container.box,
    image: referenceOf(spec, settings),
    ...(referenceOf(spec, settings) === settings.image && { imagePullPolicy: settings.imagePullPolicy }),
    command: [`${binFolder}/keeper`, "pod", planOf(spec, generation, handoverFolder)],
    workingDir: "/",
    resources: isHelper ? settings.doorResources : resourcesOf(spec, settings.resources),
    securityContext: {
      runAsUser: 0,
      runAsGroup: 0,
      allowPrivilegeEscalation: false,
      // What was written there would be lost without a word.
      readOnlyRootFilesystem: isHelper,
      capabilities: { drop: ["ALL"], add: CAPABILITIES },
    },
    volumeMounts: [
      { name: "keeper", mountPath: binFolder, readOnly: true },
      { name: "door", mountPath: handoverFolder, subPath: "in" },
      ...storage.mounts,
    ],
  };
  const door = ownContainer(settings, Container.door, doorScript(route), {
    env: [{ name: "POD_IP", valueFrom: { fieldRef: { fieldPath: "status.podIP" } } }],
    ports: Object.entries(Port).map(([name, containerPort]) => ({ name, containerPort })),
    volumeMounts: [doorMount, { name: "tls", mountPath: TLS_FOLDER, readOnly: true }],
  });
  return {
    metadata: {
      labels: {
        ...ownLabels(settings.instance, "sandbox"),
        [Label.org]: orgId,
        [Label.box]: id,
        [Label.name]: labelValue(name),
        [Label.role]: isHelper ? "helper" : "workload",
        ...OUTSIDE_MESHES.labels,
      },
      annotations: {
        [Annotation.version]: OBJECT_VERSION,
        [Annotation.name]: name,
        [Annotation.route]: route,
        [Annotation.generation]: `${generation ?? 0}`,
        // Its root would not come back on another node.
        "cluster-autoscaler.kubernetes.io/safe-to-evict": "false",
        "karpenter.sh/do-not-disrupt": "true",
        ...OUTSIDE_MESHES.annotations,
      },
    },
    spec: {
      restartPolicy: "Never",
      terminationGracePeriodSeconds: GRACE_SECONDS,
      automountServiceAccountToken: false,
      enableServiceLinks: false,
      hostname: HOSTNAME,
      dnsPolicy: "None",
      dnsConfig: { nameservers: ["127.0.0.53"], options: [{ name: "use-vc" }] },
      securityContext: {
        seccompProfile: { type: "RuntimeDefault" },
        sysctls: [{ name: "net.ipv4.ip_unprivileged_port_start", value: "0" }],
      },
      runtimeClassName: settings.runtimeClassName ?? undefined,
      priorityClassName: settings.priorityClassName ?? undefined,
      nodeSelector: settings.nodeSelector,
      tolerations: settings.tolerations,
      imagePullSecrets: settings.imagePullSecrets.map((name) => ({ name })),
      initContainers: [keeper],
      containers: [box, door],
      volumes: [
        { name: "keeper", emptyDir: {} },
        { name: "door", emptyDir: { medium: "Memory", sizeLimit: "8Mi" } },
        { name: "tls", secret: { secretName: route } },
        ...storage.volumes,
      ],
    },
  };
}
