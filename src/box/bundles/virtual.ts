// What runs a box as a virtual machine, and finds a kernel for that.
export { diagnoseMachines } from "../drivers/vm/doctor.ts";
export { equipment, inMachine, outfit } from "../drivers/vm/machine.ts";
export { setUp } from "../drivers/vm/setup/setup.ts";
