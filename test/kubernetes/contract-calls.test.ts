import { callsContract } from "../contract/contract.ts";
import { clusterTarget } from "./contract.ts";

callsContract(clusterTarget());
