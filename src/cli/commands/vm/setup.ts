import type { Accel } from "../../../api/types.ts";
import { loadVirtual } from "../../../box/bundles/load.ts";
import { oneOf } from "../../../box/check.ts";
import { guestFolderIn, NamespaceDriver } from "../../../box/drivers/namespace/driver.ts";
import { defaultHome, openHome } from "../../../box/home.ts";
import { Lifecycle } from "../../../box/lifecycle.ts";
import { Runtime } from "../../../box/runtime.ts";
import { localSite } from "../../../box/site.ts";
import { CREATE_OPTIONS } from "../../../box/spec.ts";
import { invalid } from "../../../support/failures.ts";
import { defineCommand } from "../../command.ts";
import { notice, printJson, printLine, warn } from "../../report.ts";

async function tryOut(home: string, guestFolder: string, accel: Accel): Promise<void> {
  const driver = new NamespaceDriver(home, { guestFolder });
  const runtime = Runtime.over(new Lifecycle(localSite(home, driver), warn));
  await runtime.run(["true"], { driver: "vm", accel, check: true }).finally(() => runtime.close());
}

export default defineCommand({
  summary: "Find or fetch a kernel for `--driver vm`, and boot a trial box with it",
  usage: "",
  flags: {
    kernel: { value: "PATH", help: "Take this vmlinuz, .deb, or folder with one unpacked" },
    fetch: { help: "Take the distribution's newest, even if one is installed" },
    board: { value: "microvm|q35", help: "QEMU's machine (default: microvm, or q35 if that fails)" },
    accel: { value: "kvm|tcg", help: "Run the trial under KVM, or emulated (default: KVM where you have it)" },
    json: { help: "Print the result as JSON" },
  },
  operands: [0, 0],
  async run({ flags: { kernel, fetch, board, accel, json } }) {
    if (kernel !== undefined && fetch) throw invalid("Give --kernel or --fetch, and not both.");
    const home = openHome(defaultHome());
    const result = await (await loadVirtual()).setUp({
      folder: guestFolderIn(home),
      kernel,
      fetch,
      board: board === undefined ? undefined : oneOf("microvm", "q35")(board, "--board"),
      accel: accel === undefined ? undefined : CREATE_OPTIONS.accel(accel, "--accel"),
      tell: notice,
      tryOut: (...trial) => tryOut(home, ...trial),
    });
    const how = result.accel === "kvm" ? "under KVM" : "under emulation";
    if (json) printJson(result);
    else printLine(`Linux ${result.release} ran a box ${how}. Try \`holdfast run --driver vm -- uname -r\`.`);
    return 0;
  },
});
