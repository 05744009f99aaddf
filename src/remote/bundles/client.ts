export { MAX_COLS, MAX_ROWS, MAX_TYPED_BYTES } from "../../api/operations/terminals.ts";
export { GatewayClient } from "../client.ts";
