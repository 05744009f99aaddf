// A home that is not its user's own has a say in which missing volumes are made.
import { expect, onTestFinished, test } from "vitest";
import { Lifecycle } from "../../src/box/lifecycle.ts";
import { localSite } from "../../src/box/site.ts";
import { openVolumes } from "../../src/box/volumes/volumes.ts";
import { HoldfastError } from "../../src/index.ts";
import { tempHome } from "../support/machine.ts";
import { failureOf } from "../support/streams.ts";
import { archiveOf } from "./support.ts";

test("an import makes a missing volume only if that is admitted, and fills one that exists regardless", async () => {
  const lifecycle = new Lifecycle(localSite(tempHome()), () => {});
  onTestFinished(() => lifecycle.close());
  const { access } = lifecycle.contents;
  await openVolumes(access).import("unasked", archiveOf([]));

  const admitVolume = (name) => Promise.reject(new HoldfastError("limit_exceeded", name));
  const volumes = openVolumes({ ...access, admitVolume });
  expect(await failureOf(volumes.import("data", archiveOf([])))).toMatchObject({ message: "data" });
  expect((await volumes.list()).map(({ name }) => name)).toEqual(["unasked"]);
  await volumes.create("data");
  expect(await volumes.import("data", archiveOf([]))).toMatchObject({ name: "data" });
});
