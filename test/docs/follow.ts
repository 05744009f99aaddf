// Follows a page from top to bottom, as its reader would.
import { expect } from "vitest";
import { writeFiles } from "../support/machine.ts";
import type { openDesk } from "./desk.ts";
import { commandsOf, invocationsIn, isShell } from "./shell.ts";

type Desk = ReturnType<typeof openDesk>;
type Shell = Awaited<ReturnType<Desk["terminal"]>>;

/** What a command or a block needs, and what the page says of it. With none, it must just succeed. */
export interface Step {
  before?(): unknown;
  /** What the reader would put in the place of these words. */
  values?: Record<string, string | (() => string)>;
  /** JavaScript that goes before the block, for the names that it takes as given, and after it. */
  around?: [string, string?];
  /** What the reader does while it runs. */
  during?(shell: Shell): unknown;
  /** It keeps its terminal once it has shown what it `prints`, and the reader opens another. */
  stays?: true;
  prints?: string | RegExp;
  status?: number;
  after?(output: string): unknown;
  /** In the place of typing it: gives data to its real reader, or has the product print a sample of its output. */
  read?(text: string): unknown;
}

/** Sets a page's world up. Each key that it gives is a text, and its step is for all commands and blocks that have it. */
export type Guide = (desk: Desk) => Promise<Record<string, Step>>;

// These would act on the real machine, or on whatever it is signed in to.
const NEVER_RUN = ["docker", "helm", "kubectl", "systemctl", "apt-get"];
const COMPLAINT = /^(holdfast: |\[holdfast\] warning|\S*bash: ).*/gm;

const isDiagram = ({ language, text }) => !language && /[─│]/.test(text);

/** A page's commands, and its other blocks. */
export function itemsOf(blocks) {
  return blocks.flatMap((block) => {
    if (isShell(block)) return commandsOf(block).map((command) => ({ ...block, ...command }));
    return isDiagram(block) ? [] : [{ ...block, shows: [], mark: block.marks[0] }];
  });
}

export async function follow(items, desk: Desk, steps: Record<string, Step>) {
  const keysOf = ({ text }) => Object.keys(steps).filter((key) => text.includes(key));
  const idle = Object.keys(steps).filter((key) => !items.flatMap(keysOf).includes(key));
  expect(idle, "The page no longer has what these steps are for").toEqual([]);
  for (const item of items) {
    const step: Step = Object.assign({}, ...keysOf(item).map((key) => steps[key]));
    try {
      await step.before?.();
      await take(item, step, desk);
    } catch (error) {
      error.message = `${item.place}: ${item.text}\n${error.message}`;
      throw error;
    }
  }
}

function filledIn(text, values = {}) {
  return Object.entries(values).reduce(
    (result, [word, value]) => result.replace(new RegExp(`(?<!\\w)${word}(?!\\w)`, "g"), value),
    text,
  );
}

async function take(item, step: Step, desk: Desk) {
  const text = filledIn(item.text, step.values);
  if (step.read) return step.read(text);
  if (isShell(item)) return type(text, step, desk, item.shows);
  if (item.language !== "js")
    throw new Error("Nothing reads this block. Give it a step with `read`, in test/docs/guides.");
  const [before = "", after = ""] = step.around ?? [];
  writeFiles(desk.home, { "block.mjs": [before, text, after].join("\n") });
  return type("node ~/block.mjs", step, desk, []);
}

const withoutTimes = (text) => text.replace(/\d\d:\d\d:\d\d/g, "TIME");

async function type(command, step: Step, desk: Desk, shown: string[]) {
  if (/\bsudo /.test(command) || invocationsIn(command).some(([program]) => NEVER_RUN.includes(program)))
    throw new Error("A test must not do this to the machine. Mark it with <!-- needs: WHAT -->.");
  const [shell, { prints }] = [await desk.terminal(), step];
  const isExpected = (text) => (typeof prints === "string" ? text.includes(prints) : prints?.test(text));
  await shell.begin(command);
  await step.during?.(shell);
  if (step.stays) {
    await expect.poll(() => !prints || isExpected(shell.text()) || shell.hasEnded() || shell.text()).toBe(true);
    expect(shell.hasEnded(), shell.text()).toBe(false);
    desk.leaveTerminal();
  } else {
    expect(await shell.status(), shell.text()).toBe(step.status ?? 0);
  }
  const output = shell.text();
  if (prints) expect(output).toMatch(prints);
  const lines = shown.map((line) => withoutTimes(filledIn(line, step.values)));
  expect(withoutTimes(output).split("\n")).toEqual(expect.arrayContaining(lines));
  expect((output.match(COMPLAINT) ?? []).filter((line) => !isExpected(line) && !lines.includes(line))).toEqual([]);
  await step.after?.(output);
}
