export { AnthropicDialect } from "../model/anthropic-dialect.ts";
