import { expect, test, vi } from "vitest";
import { complete } from "../../src/cli/completion/answer.ts";
import { startGateway } from "../gateway/rig.ts";
import { tempFolder, testWith, writeFiles } from "../support/machine.ts";
import { openCli } from "../support/programs.ts";
import { openTerminal } from "../support/terminal.ts";

async function offered(line, shell = "zsh") {
  const offer = await complete(`holdfast ${line}`, shell);
  return typeof offer === "string" ? offer : offer.map(([word]) => word).join(" ");
}

test.each([
  ["sn", "snapshot"],
  ["help vol", "volume"],
  ["volume e", "export"],
  ["workspace port o", "open"],
  ["ps --q", "--quiet"],
  ["run -d --name 'a b' --mem", "--memory"],
  ["run --name --mem", ""],
  ["run --driver ", "namespace vm"],
  ["run --driver=v", "--driver=vm"],
  ["run --policy ", "files"],
  ["run -itv ", "files"],
  ["run -- --mem", "files"],
  ["run ls --mem", "files"],
  ["exec box ls --us", "files"],
  ["agent -C ", "folders"],
  ["agent --model m e", "exec"],
  ["agent exec --yo", ""],
  ["completion ", "bash zsh fish"],
  ["constructor ", "files"],
])("holdfast %s⇥ offers: %s", async (line, wanted) => {
  expect(await offered(line)).toBe(wanted);
});

test("a gateway's things are offered where one that exists is meant", async () => {
  const gateway = await startGateway();
  for (const [name, value] of Object.entries(gateway.admin.env)) vi.stubEnv(name, value);
  await gateway.admin.call("secrets.set", { secret: "API_KEY", value: "made up" });
  await gateway.admin.call("sandboxes.create", { name: "remote" });
  expect(await offered("secret rm ")).toBe("API_KEY");
  expect(await offered("member rm ")).toBe("admin");
  expect(await offered("member invite ")).toBe("");
  expect(await offered("stop remote r")).toBe("remote");
  expect(await offered("inspect remote ")).toBe("");
  expect(await offered("term ls --org d --box=r", "bash")).toBe("remote");
  vi.unstubAllEnvs();
});

for (const [shell, start, load] of [
  ["bash", "bash --norc", "source <(holdfast completion bash)"],
  ["zsh", "zsh -f", "autoload compinit && compinit -uD && source <(holdfast completion zsh)"],
  ["fish", "fish -N", "set fish_autosuggestion_enabled 0; holdfast completion fish | source"],
]) {
  testWith(shell)(`${shell} completes commands, flags, boxes and files at a Tab`, async () => {
    const cli = openCli();
    await cli("create --name compiler");
    const terminal = await openTerminal(cli.home, { PS1: "host> " });
    const folder = writeFiles(tempFolder("work"), { "settings.env": "" });
    await terminal.enter(`cd '${folder}' && exec ${start}`, /\n.*[>#%$]$/);
    await terminal.enter(`${load}; echo "load""ed"`, /^loaded$/m);
    for (const [keys, word] of [
      ["holdfast exe", "holdfast exec"],
      ["--env-f", "exec --env-file"],
      ["set", "--env-file settings.env"],
      ["com", "settings.env compiler"],
    ]) {
      terminal.type(`${keys}\t`);
      await terminal.shows(new RegExp(`${word}$`));
    }
  });
}
