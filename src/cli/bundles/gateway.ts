// What `holdfast serve` and `holdfast cluster-keys` run.
export { adminTokenFile } from "../../gateway/bootstrap.ts";
export { makeKeys } from "../../gateway/cluster/keys.ts";
export { serve } from "../../gateway/serve.ts";
export { gatewayConfig } from "../gateway/serve-config.ts";
export { tellSystemdReady } from "../gateway/systemd.ts";
