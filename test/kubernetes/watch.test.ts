// A gateway's copy of the Pods, against an API server of its own that crashes and forgets.
import { expect, onTestFinished, test, vi } from "vitest";
import { ClusterApi, PODS } from "../../src/box/drivers/kubernetes/api.ts";
import { PodMirror } from "../../src/box/drivers/kubernetes/mirror.ts";
import { deferred } from "../../src/support/async.ts";
import { startControlPlane } from "./cluster/control-plane.js";

const PATH = "/api/v1/namespaces/default/pods";

function podOf(name, labels = { ours: "yes" }) {
  const metadata = { name, labels: { ...labels, "holdfast.dev/box": name } };
  return { metadata, spec: { containers: [{ name: "box", image: "any" }] } };
}

test("it goes on from where it was after a restart, lists again only after a 410, and misses nothing", async () => {
  // With its cache, a server forgets a version only after minutes.
  const plane = await startControlPlane({ controllers: false, watchCache: false });
  onTestFinished(plane.stop);
  await plane.api.create("/api/v1/namespaces/default/serviceaccounts", { metadata: { name: "default" } });
  vi.stubEnv("KUBECONFIG", plane.kubeconfig);
  const [api, closing] = [await ClusterApi.open("default"), new AbortController()];
  onTestFinished(() => api.close());
  onTestFinished(() => closing.abort());
  const [lists, watch, ended] = [vi.spyOn(api, "list"), api.watch.bind(api), []];
  let mayWatch = Promise.resolve();
  api.watch = (...parts) => mayWatch.then(() => watch(...parts));
  const mirror = new PodMirror(api, "ours=yes", (pod) => pod.isOver && ended.push(pod.name));
  const names = () => mirror.all().map(({ name }) => name);

  await plane.api.create(PATH, podOf("first"));
  await mirror.start(closing.signal);
  expect(names()).toEqual(["first"]);
  await plane.api.create(PATH, podOf("foreign", {}));
  await plane.api.create(PATH, podOf("second"));
  await expect.poll(names).toEqual(["first", "second"]);

  await plane.stopApiServer();
  const making = api.create(PODS, podOf("during"));
  await Promise.all([plane.startApiServer(), making]);
  await expect.poll(names).toEqual(["first", "second", "during"]);
  expect(lists).toHaveBeenCalledTimes(1);

  const allowed = deferred();
  mayWatch = allowed.promise;
  await plane.stopApiServer();
  await plane.startApiServer();
  await plane.api.delete(`${PATH}/first`);
  await plane.api.create(PATH, podOf("unheard"));
  await plane.compact();
  expect([names(), ended]).toEqual([["first", "second", "during"], []]);
  allowed.resolve();
  await expect.poll(() => [names(), ended]).toEqual([["second", "during", "unheard"], ["first"]]);
  await plane.api.create(PATH, podOf("last"));
  await expect.poll(names).toContain("last");
  expect(lists).toHaveBeenCalledTimes(2);
});
