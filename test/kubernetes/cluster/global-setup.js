// One cluster for the whole run, unless the run was started inside one: see up.js.
import { startCluster } from "./cluster.js";

export default function setUp() {
  return process.env.HOLDFAST_TEST_CLUSTER ? undefined : startCluster();
}
