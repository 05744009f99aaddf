import { tempHome } from "../support/machine.ts";
import { boxContract } from "./contract.ts";
import { localSite } from "./local.ts";

boxContract({ missing: {}, makeSite: async () => localSite(tempHome()) });
