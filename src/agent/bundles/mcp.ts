export { connectMcp } from "../mcp/connection.ts";
