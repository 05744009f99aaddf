// What `holdfast serve`, `backup`, `restore` and `cluster-keys` run.
export { backUp } from "../../gateway/backup/back-up.ts";
export { checkBackup, restore } from "../../gateway/backup/restore.ts";
export { adminTokenFile } from "../../gateway/bootstrap.ts";
export { makeKeys } from "../../gateway/cluster/keys.ts";
export { serve } from "../../gateway/serve.ts";
export { gatewayConfig, storageConfig } from "../gateway/serve-config.ts";
export { tellSystemdReady } from "../gateway/systemd.ts";
