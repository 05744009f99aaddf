// Runs every block of the README and docs/ that is not marked. The pages name their ports, so they go one at a time.
import { expect, test as testAlways } from "vitest";
import { isInstalled, isRoot } from "../support/machine.ts";
import { openDesk } from "./desk.ts";
import { follow, itemsOf } from "./follow.ts";
import { AGENT_GUIDES } from "./guides/agents.ts";
import { BOX_GUIDES } from "./guides/boxes.ts";
import { GATEWAY_GUIDES } from "./guides/gateways.ts";
import { HOST_GUIDES } from "./guides/hosts.ts";
import { NETWORK_GUIDES } from "./guides/network.ts";
import { readme } from "./guides/readme.ts";
import { PAGES, readPage } from "./markdown.ts";
import { CLAUDE } from "./world.ts";

const GUIDES = {
  "README.md": readme,
  ...AGENT_GUIDES,
  ...BOX_GUIDES,
  ...NETWORK_GUIDES,
  ...GATEWAY_GUIDES,
  ...HOST_GUIDES,
};
const NEEDED = ["git", "make", "curl", "zstd", "busybox", "docker-registry", "sshd", "psql", CLAUDE];
// The pages set limits, which need a cgroup.
const test = testAlways.skipIf(!isRoot || !NEEDED.every(isInstalled));

const toRun = (page) => itemsOf(readPage(page).blocks).filter(({ mark }) => !mark);

test.each(PAGES.filter((page) => GUIDES[page] || toRun(page).length > 0))("%s does what it says", async (page) => {
  const desk = openDesk();
  await follow(toRun(page), desk, (await GUIDES[page]?.(desk)) ?? {});
});

test("each guide is of a page", () => {
  expect(PAGES).toEqual(expect.arrayContaining(Object.keys(GUIDES)));
});

test("a block that fails, or that nothing provides for, fails its page", async () => {
  const desk = openDesk();
  const attempt = (language, text, steps = {}) =>
    follow(itemsOf([{ place: "page.md:1", language, text, marks: [] }]), desk, steps);
  await attempt("console", "$ echo a \\\n  b\na b");
  await expect(attempt("console", "$ echo a\nb")).rejects.toThrow(/ArrayContaining/);
  await expect(attempt("sh", "true\nfalse | cat")).rejects.toThrow("page.md:1: false | cat");
  await expect(attempt("sh", 'eval "$(no-such-program)"')).rejects.toThrow("no-such-program");
  await expect(attempt("sh", "helm version")).rejects.toThrow("Mark it");
  await expect(attempt("js", "missing();")).rejects.toThrow("missing is not defined");
  await expect(attempt("yaml", "a: b")).rejects.toThrow("Nothing reads this block");
  await expect(attempt("sh", "true", { gone: {} })).rejects.toThrow("no longer has");
});
