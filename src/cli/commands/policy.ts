import { defineGroup } from "../command.ts";
import check from "./policy/check.ts";
import explain from "./policy/explain.ts";
import set from "./policy/set.ts";
import suggest from "./policy/suggest.ts";

export default defineGroup("Check, explain, set or suggest a policy", { check, explain, set, suggest });
