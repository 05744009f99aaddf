// What a driver or a gateway supplies to be held to the box contract.
import { test } from "vitest";

export type Capability = "killBox" | "breakBoot" | "killOwner";
/** The case counts on what its boxes write to /tmp and their home being there after a stop. */
type Need = Capability | "keptFiles";

/** One fresh place for boxes, for the length of a test. */
export interface Site {
  /** Another client of the same boxes. */
  open(): Promise<import("../../src/index.ts").Runtime>;
  /** Runs module code in another process, with `runtime` open. */
  client(code: string): ReturnType<typeof import("../support/programs.ts").start>;
  /** Kills a box behind everyone's back. */
  killBox(info): Promise<void>;
  /** Makes boots fail, until the returned function is called. */
  breakBoot(): Promise<() => Promise<void>>;
  /** Kills a client, leaving it no last word. */
  killOwner(client): Promise<void>;
  /** Whether any process of any box has this word in its command line. */
  isRunning(word: string): Promise<boolean>;
  /** For a site that is too slow to stream 1 GiB in a test. The others show that a client's memory stays flat. */
  bulkMib?: number;
  /** Likewise, in place of 200 commands at once. */
  crowd?: number;
  /** For a case that only runs commands. It is a new box, unless the site is so slow to boot that its cases share one. */
  anyBox?(): Promise<import("../../src/index.ts").Box>;
}

export interface Target {
  /** Where a root goes at a stop, a site for `keptFiles` gives its boxes volumes there. */
  makeSite(needs: Need[]): Promise<Site>;
  /** The only cases that may be skipped are those that need one of these. Each has its reason. */
  missing: Partial<Record<Capability, string>>;
}

export function casesFor(target: Target) {
  return (name, body, ...needs: Need[]) => {
    const reason = needs.map((need) => target.missing[need]).find(Boolean);
    test.skipIf(reason)(reason ? `${name} (${reason})` : name, async () => {
      const site = await target.makeSite(needs);
      const runtime = await site.open();
      await body(runtime, { anyBox: () => runtime.create(), ...site });
    });
  };
}
