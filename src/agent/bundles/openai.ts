export { OpenAiDialect } from "../model/openai-dialect.ts";
