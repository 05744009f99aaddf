import { expect } from "vitest";
import { addHost } from "../../hosts/rig.ts";
import { sh, untilFile } from "../../support/streams.ts";
import type { Guide } from "../follow.ts";
import { AS_DEV, gpuHost, inItsShell, signIn } from "../world.ts";

async function withGpu(desk, repository) {
  const host = await gpuHost(desk, repository);
  await addHost(await signIn(desk), "gpu", host);
  return host;
}

/** On a loaded machine, a terminal can seem idle before its command has said anything. */
const onceItShows = (desk, text) => () => desk.sh(`holdfast term wait "$id" --text '${text}'`);

const hosts: Guide = async (desk) => {
  await gpuHost(desk);
  await signIn(desk);
  return {
    "host add": AS_DEV,
    "term read": { before: onceItShows(desk, "The tests pass"), prints: "The tests pass" },
    "term attach": { during: inItsShell("echo as $USER", "as dev") },
  };
};

const worktrees: Guide = async (desk) => {
  const host = await withGpu(desk, "src/app");
  const folder = "/home/dev/src/app.worktrees/fix/login";
  const remove = "holdfast worktree rm --host gpu fix/login";
  return {
    "worktree add": { prints: folder },
    "term attach": { during: (shell) => shell.shows("At your service").then(() => shell.type("\r")) },
    "worktree diff": { prints: "+mended" },
    "worktree rm": {
      before: () => host.run("git -C src/app merge -q fix/login"),
      after: async () => expect(await host.run("git -C src/app worktree list")).not.toMatch("fix/login"),
    },
    "was not removed": {
      ...AS_DEV,
      async read(text) {
        await desk.sh("holdfast worktree add --host gpu '~/src/app' fix/login");
        const work = 'git commit -qm "Mend the login" --allow-empty; touch notes.md; git rev-parse --short HEAD';
        const commit = await host.run(`cd ${folder}; ${work}`);
        expect(await desk.sh(`! ${remove}`)).toBe(text.trim().replace("3f1c2aa", commit));
      },
    },
  };
};

const cli: Guide = async (desk) => {
  await withGpu(desk, "app");
  await desk.sh("holdfast worktree add --host gpu app fix/login");
  return {
    "output dropped": {
      async read(text) {
        const cmd = ["sh", "-c", "head -c 2M /dev/zero; touch /tmp/said; sleep infinity"];
        const box = await (await desk.runtime()).create({ name: "loud", cmd, detach: true });
        await box.start();
        await box.run(sh(untilFile("/tmp/said")));
        const shell = await desk.terminal();
        await shell.begin("HOLDFAST_URL=local holdfast attach --no-stdin loud > /dev/null");
        await shell.shows(new RegExp(`^\\${text.trim().replace(/\d+/, "\\d+")}$`));
        await box.kill();
        await shell.status();
      },
    },
    "term read": { before: onceItShows(desk, "status 0"), prints: /The tests pass in .*fix\/login\nstatus 0/ },
    INHERITED: {
      async read(text) {
        desk.write({ env: text });
        expect(
          await desk.sh(
            "HOLDFAST_URL=local INHERITED=mine holdfast run --env-file env -- printenv PLAIN ALSO QUOTED INHERITED",
          ),
        ).toBe("spaces around a value are dropped\nfine\n  kept as it is, # included,\nand over several lines\nmine");
      },
    },
  };
};

export const HOST_GUIDES = { "docs/hosts.md": hosts, "docs/worktrees.md": worktrees, "docs/cli.md": cli };
