import { lifeContract } from "../contract/contract.ts";
import { clusterTarget } from "./contract.ts";

lifeContract(clusterTarget());
