// Each member's tabs and bindings, as the gateway keeps them.
import { Ajv2020 } from "ajv/dist/2020.js";
import { expect, test } from "vitest";
import { MAX_PANES, MAX_SPLIT_DEPTH } from "../../src/api/operations/terminals.ts";
import { outcomeOf, refusal, sharedGateway } from "./rig.ts";

const openOrg = sharedGateway();

const pane = (id) => ({ pane: id });
const row = (...nodes) => ({ split: "row", parts: nodes.map((node) => ({ share: 1, node })) });
const tabsOf = (...roots) => roots.map((root, index) => ({ id: `t${index}`, title: null, root }));
const nested = (depth) => (depth === 0 ? pane("last") : row(pane(`p${depth}`), nested(depth - 1)));

test("each member has their own tabs, and of changes to one revision only one is kept", async () => {
  const org = await openOrg();
  const [ada, bob] = [await org.join("ada", "viewer"), await org.join("bob")];
  const tabs = tabsOf(row(pane("a"), { pane: "b", view: { kind: "tokens" } }));
  const outcomes = await Promise.all([1, 2, 3].map(() => outcomeOf(ada.call("layout.set", { revision: 0, tabs }))));
  expect(outcomes.sort()).toEqual(["conflict", "conflict", "ok"]);
  const layout = await ada.call("layout.get");
  expect(layout).toEqual({ revision: 1, tabs, bindings: {} });
  expect(await bob.call("layout.get")).toEqual({ revision: 0, tabs: [], bindings: {} });

  const document = await (await fetch(`${org.gateway.url}/api/v1/openapi.json`)).json();
  const { requestBody, responses } = document.paths["/api/v1/orgs/{org}/layout"].put;
  const fits = ({ content }, value) =>
    new Ajv2020({ strict: false }).validate(
      { ...content["application/json"].schema, components: document.components },
      value,
    );
  expect([fits(requestBody, { revision: 0, tabs }), fits(responses[200], layout)]).toEqual([true, true]);
  expect(fits(requestBody, { revision: 0, tabs: tabsOf(row(pane("a"), row(pane("alone")))) })).toBe(false);
});

test("a pane is bound to a terminal that its member may see, until it leaves the tabs or never comes", async () => {
  const { gateway, join } = await openOrg();
  const [ada, bob] = [await join("ada"), await join("bob")];
  await ada.call("sandboxes.create", { name: "box" });
  const { id: terminal } = await ada.call("terminals.create", { sandbox: "box", pane: "early" });
  const boundIn = async (changing) => Object.keys((await changing).bindings).sort();
  await refusal("not_found", bob.call("layout.bind", { pane: "a", terminal }));
  for (const pane of ["a", "b", "c"]) await ada.call("layout.bind", { pane, terminal });
  expect(await boundIn(ada.call("layout.bind", { pane: "c", terminal: null }))).toEqual(["a", "b", "early"]);

  const set = (revision, ...roots) => boundIn(ada.call("layout.set", { revision, tabs: tabsOf(...roots) }));
  expect(await set(0, row(pane("a"), pane("b")))).toEqual(["a", "b", "early"]);
  expect(await set(1, pane("d"), pane("a"))).toEqual(["a", "early"]);
  gateway.sql("update bindings set bound_at = bound_at - 6 * 60000");
  expect(await set(2, pane("a"))).toEqual(["a"]);
  expect((await ada.call("terminals.get", { terminal })).status).toBe("live");

  await Promise.all(
    Array.from({ length: MAX_PANES + 5 }, (_, at) => ada.call("layout.bind", { pane: `p${at}`, terminal })),
  );
  expect(await boundIn(ada.call("layout.get"))).toHaveLength(MAX_PANES + 1);
  await ada.call("terminals.close", { terminal });
  expect(await boundIn(ada.call("layout.get"))).toEqual([]);
});

test("a layout is refused for repeated ids, and for too much of anything", async () => {
  const { admin, name } = await openOrg();
  const many = (count, view?) => row(...Array.from({ length: count }, (_, index) => ({ pane: `p${index}`, view })));
  await admin.call("layout.set", { revision: 0, tabs: tabsOf(many(MAX_PANES)) });
  await admin.call("layout.set", { revision: 1, tabs: tabsOf(nested(MAX_SPLIT_DEPTH)) });
  for (const [tabs, code, message] of [
    [tabsOf(pane("a"), row(pane("b"), pane("a"))), "invalid_argument", /Two panes have the id "a"/],
    [[...tabsOf(pane("a")), ...tabsOf(pane("b"))], "invalid_argument", /Two tabs/],
    [tabsOf(nested(MAX_SPLIT_DEPTH + 1)), "invalid_argument", /at most 16 deep/],
    [tabsOf(many(MAX_PANES + 1)), "limit_exceeded", /256 panes/],
    [tabsOf(many(100, { path: "x".repeat(4096) })), "limit_exceeded", /at most 256 KiB/],
  ])
    expect(await refusal(code, admin.call("layout.set", { revision: 2, tabs }))).toMatch(message);

  const root = `${'{"split":"row","parts":[{"share":1,"node":'.repeat(9000)}{}${"}]}".repeat(9000)}`;
  const body = `{"revision":2,"tabs":[{"id":"t","root":${root}}]}`;
  const answer = await admin.fetch(`/orgs/${name}/layout`, { method: "PUT", body });
  expect([answer.status, (await answer.json()).error.message]).toEqual([413, expect.stringMatching(/levels deep/)]);
  expect((await admin.call("layout.get")).revision).toBe(2);
});
