export { GatewayClient } from "../client.ts";
