// The default StorageClass. Each of its claims gets a folder, which is root's, as a fresh disk would be.
import * as fs from "node:fs";
import { join } from "node:path";
import { unless } from "../api.js";
import { outputOf } from "../programs.js";

const [CLASS, PROVISIONER] = ["standard", "stand-in/folders"];
const VOLUMES = "/api/v1/persistentvolumes";

export async function provisionClaims(api, folder) {
  await api.create("/apis/storage.k8s.io/v1/storageclasses", {
    metadata: { name: CLASS, annotations: { "storageclass.kubernetes.io/is-default-class": "true" } },
    provisioner: PROVISIONER,
  });

  const provisioned = new Set();
  await api.follow("/api/v1/persistentvolumeclaims", async ({ metadata: { namespace, name, uid }, spec }, isGone) => {
    const [volume, path] = [`pvc-${uid}`, join(folder, "claims", uid)];
    if (isGone && provisioned.delete(uid)) {
      await api.delete(`${VOLUMES}/${volume}`).catch(unless(404));
      await outputOf(["rm", "-rf", path]);
    } else if (!isGone && spec.storageClassName === CLASS && !provisioned.has(uid)) {
      provisioned.add(uid);
      fs.mkdirSync(path, { recursive: true });
      await api.create(VOLUMES, {
        metadata: { name: volume },
        spec: {
          storageClassName: CLASS,
          capacity: spec.resources.requests,
          accessModes: spec.accessModes,
          claimRef: { namespace, name, uid },
          hostPath: { path },
        },
      });
    }
  });
}
