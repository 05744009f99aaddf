// npm run soak [-- FLAGS]: sets the machine up, and runs the soak of docs/soak.md as this user.
import { build, installDependencies } from "./project.js";
import { providePackages } from "./system.js";

const missing = providePackages(["cc", "unshare", "ip", "psql", "pg_createcluster"]);
if (missing.length > 0) {
  console.error(`The soak needs: sudo apt-get install ${missing.join(" ")}`);
  process.exit(1);
}
installDependencies();
build();
await import("../test/soak/main.js");
