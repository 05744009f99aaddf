// What `holdfast supervisor` runs.
export { runMember } from "../../pool/member/run.ts";
export { memberConfig } from "../gateway/member-config.ts";
