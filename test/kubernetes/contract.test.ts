import { boxContract } from "../contract/contract.ts";
import { clusterTarget } from "./contract.ts";

boxContract(clusterTarget());
