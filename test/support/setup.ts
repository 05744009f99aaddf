import fc from "fast-check";

fc.configureGlobal({ seed: 20_240_229, numRuns: 200 });
// So that no result depends on whether the machine has KVM.
process.env.HOLDFAST_ACCEL = "tcg";
