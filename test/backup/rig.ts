// `holdfast backup` and `restore` on a gateway's home.
import * as fs from "node:fs";
import { basename, join } from "node:path";
import { expect } from "vitest";
import { startGateway } from "../gateway/rig.ts";
import { tempFolder } from "../support/machine.ts";
import { openCli } from "../support/programs.ts";

/** Its org "default" has the system image ready, and room for workspaces. */
export async function readyGateway(options = {}) {
  const gateway = await startGateway(options);
  await gateway.admin.call("orgs.update", { max_workspaces: 9 });
  fs.symlinkSync(process.env.HOLDFAST_TEST_LAYERS, join(gateway.orgHome(), "layers"));
  return gateway;
}

/** So that the org of that gateway need not make the system image again in another home. */
export function homeFor(gateway) {
  const home = tempFolder("new home");
  const org = join(home, "orgs", basename(gateway.orgHome()));
  fs.mkdirSync(org, { recursive: true });
  fs.symlinkSync(process.env.HOLDFAST_TEST_LAYERS, join(org, "layers"));
  return home;
}

/** It must succeed. `said` has a line such as "restored volume cache" for each item. */
export async function reportOf(running) {
  const { status, stdout, stderr } = await running;
  expect(status, stdout + stderr).toBe(0);
  const report = JSON.parse(stdout);
  return { ...report, said: report.items.map(({ outcome, kind, name }) => `${outcome} ${kind} ${name}`) };
}

export async function backUp(home, env = {}) {
  const file = join(tempFolder(), "backup");
  await reportOf(openCli(home, env)("backup --json", [file]));
  return file;
}

export function restore(home, file, flags = [], env = {}) {
  return reportOf(openCli(home, env)("restore --json", [...flags, file]));
}

export async function refusalOf(running) {
  const { status, stdout, stderr } = await running;
  expect({ status, stdout }, stderr).toEqual({ status: 125, stdout: "" });
  return stderr;
}

export async function namesOf(caller, operation) {
  return (await caller.call(operation)).items.map(({ name }) => name).sort();
}
