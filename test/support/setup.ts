import fc from "fast-check";

function reporter(outcome) {
  if (outcome.failed) throw new Error(fc.defaultReportMessage(outcome), { cause: outcome.errorInstance });
  console.log(`${outcome.numRuns} inputs`);
}

// `npm run fuzz` gives a seed of its own, and how long each property is to go on.
const fuzzing = JSON.parse(process.env.HOLDFAST_FUZZ ?? "null");
fc.configureGlobal(
  fuzzing
    ? { seed: fuzzing.seed, numRuns: Number.MAX_SAFE_INTEGER, interruptAfterTimeLimit: fuzzing.ms, reporter }
    : { seed: 20_240_229, numRuns: 200 },
);
// So that no result depends on whether the machine has KVM.
process.env.HOLDFAST_ACCEL = "tcg";
