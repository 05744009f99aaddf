// Starts a real box, and reports what held in it, or what stood in the way.
import type { PolicyDocument } from "../api/policy.ts";
import type { CreateOptions } from "../api/types.ts";
import { BOX_IDS, SHIFTED_BASE } from "../keeper/id-map.ts";
import { StepFailed } from "../keeper/program.ts";
import { howToGetSubordinateIds, subordinateRanges } from "../keeper/subordinate.ts";
import { describeErrno, errorMessage } from "../support/failures.ts";
import { loadVirtual } from "./bundles/load.ts";
import { causesOf, obstacles } from "./drivers/namespace/advice.ts";
import { guestFolderIn } from "./drivers/namespace/driver.ts";
import { type Facts, gatherFacts } from "./drivers/namespace/facts.ts";
import { defaultHome, openHome } from "./home.ts";
import { Runtime } from "./runtime.ts";

export interface Finding {
  status: "ok" | "note" | "fail";
  subject: string;
  detail: string;
  fix?: string;
}

const SELF_PORTRAIT = ["cat", "/proc/self/status", "/proc/self/limits", "/proc/self/mounts", "/proc/net/route"];

function failedStep(error: unknown): StepFailed | undefined {
  return error instanceof StepFailed ? error : error instanceof Error ? failedStep(error.cause) : undefined;
}

function userIds(facts: Facts): Finding {
  const subject = "user ids";
  if (facts.ids === "shifted") {
    const detail = `A box has ${BOX_IDS} ids, from ${SHIFTED_BASE} on the host. Its root is not the host's.`;
    return { status: "ok", subject, detail };
  }
  if (subordinateRanges()) {
    const detail = `A box's user is you. One from an OCI image also has ${BOX_IDS} of your subordinate ids.`;
    return { status: "ok", subject, detail };
  }
  const detail = "A box has one user, which is you. It has no sudo and no second user.";
  return { status: "note", subject, detail, fix: howToGetSubordinateIds() };
}

function machine(facts: Facts): Finding[] {
  const blocked = obstacles(facts).map(({ subject }) => subject as string);
  const findings: Finding[] = [
    { status: "ok", subject: "kernel", detail: `Linux ${facts.kernel} on ${process.arch}` },
    { status: "ok", subject: "home", detail: facts.home },
    userIds(facts),
  ];
  return findings.filter(({ subject }) => !blocked.includes(subject));
}

function protections(portrait: string): Finding[] {
  const cap = /^Max processes +(\d+)/m.exec(portrait)?.[1];
  const held = (subject: string, holds: boolean, detail: string): Finding =>
    holds ? { status: "ok", subject, detail } : { status: "fail", subject, detail: "It did not hold in a trial box." };
  return [
    {
      status: "ok",
      subject: "user namespaces",
      detail: "A trial box started, with its own mounts, processes and network.",
    },
    held("seccomp", /^Seccomp:\s+2$/m.test(portrait), "No new namespaces, mounts, modules, bpf, keyctl or io_uring."),
    held("network", /\nIface\s[^\n]*\n*$/.test(portrait), "A box has its own localhost, and no route out."),
    held("processes", cap !== undefined, `At most ${cap} for each user of a box.`),
    /^holdfast \/ overlay /m.test(portrait)
      ? { status: "ok", subject: "overlay", detail: "A box stores only the files that it changes." }
      : {
          status: "note",
          subject: "overlay",
          detail: "The home's filesystem takes no overlay, so each box gets a copy of /etc and starts more slowly.",
          fix: "Point HOLDFAST_HOME at a local filesystem such as ext4, XFS or Btrfs.",
        },
  ];
}

/** Boxes work without any of these, but one that asks for what is missing is refused. */
async function extras(runtime: Runtime, home: string): Promise<Finding[]> {
  const trial = (
    subject: string,
    options: Pick<CreateOptions, "policy" | "limits" | "driver">,
    detail: string,
  ): Promise<Finding> =>
    runtime.run(["true"], { ...options, check: true }).then(
      () => ({ status: "ok", subject, detail }),
      (error) => ({ status: "note", subject, detail: errorMessage(error) }),
    );
  const strict: PolicyDocument = {
    version: 1,
    filesystem_policy: { read_only: ["/"] },
    landlock: { compatibility: "hard_requirement" },
  };
  return [
    await trial("egress", { policy: { version: 1 } }, "Each connection is put to the box's policy."),
    await trial("landlock", { policy: strict }, "A policy's paths are enforced."),
    await trial("memory limit", { limits: { memory: "64m" } }, "--memory can be enforced."),
    await trial("cpu limit", { limits: { cpus: 1 } }, "--cpus can be enforced."),
    await trial("process limit", { limits: { pids: 64 } }, "--pids can be enforced."),
    await trial("disk limit", { limits: { disk: "16m" } }, "--disk can be enforced."),
    ...(await (
      await loadVirtual()
    ).diagnoseMachines(guestFolderIn(home), () =>
      trial("vm", { driver: "vm" }, "A trial box ran on a kernel of its own."),
    )),
  ];
}

function failures(error: unknown, facts: Facts): Finding[] {
  const failed = failedStep(error);
  const causes = failed ? causesOf(failed.step, describeErrno(failed.errno).name, facts) : [];
  if (causes.length === 0) return [{ status: "fail", subject: "trial box", detail: errorMessage(error) }];
  return causes.map(({ subject, problem, fix }) => ({ status: "fail", subject, detail: problem, fix }));
}

export async function diagnose(): Promise<Finding[]> {
  let runtime: Runtime;
  try {
    runtime = await Runtime.open();
  } catch (error) {
    return [{ status: "fail", subject: "runtime", detail: errorMessage(error) }];
  }
  const facts = gatherFacts(openHome(defaultHome()));
  try {
    const { stdout } = await runtime.run(SELF_PORTRAIT, { check: true });
    return [...machine(facts), ...protections(stdout), ...(await extras(runtime, facts.home))];
  } catch (error) {
    return [...machine(facts), ...failures(error, facts)];
  } finally {
    await runtime.close();
  }
}
