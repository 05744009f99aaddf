// What `holdfast serve` runs.
export { adminTokenFile } from "../../gateway/bootstrap.ts";
export { serve } from "../../gateway/serve.ts";
export { gatewayConfig } from "../gateway/serve-config.ts";
