// What runs a box as a virtual machine, and finds a kernel for that.
export { findGuest } from "../drivers/vm/guest-files.ts";
export { chooseAccel, findHelper, requirePlatform } from "../drivers/vm/host.ts";
export { inMachine, outfit } from "../drivers/vm/machine.ts";
export { setUp } from "../drivers/vm/setup/setup.ts";
