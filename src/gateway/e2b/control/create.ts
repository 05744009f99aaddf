// New sandboxes: from a template, or as forks of one that is running.
import type { z } from "zod";
import { HoldfastError } from "../../../api/errors.ts";
import { BOXES_AT_ONCE } from "../../../box/registry.ts";
import { storedIn } from "../../../store/boxes.ts";
import { DatabaseAway } from "../../../store/postgres.ts";
import type { BoxRow } from "../../../store/tables.ts";
import { mapLimited } from "../../../support/async.ts";
import { invalid } from "../../../support/failures.ts";
import type { Fields } from "../../../support/json.ts";
import { logged } from "../../../support/log.ts";
import { type Call, releaseClaim } from "../../call.ts";
import { presentable } from "../../failures.ts";
import { startBox } from "../../handlers/life.ts";
import { createSandbox, forkSandbox } from "../../handlers/sandboxes.ts";
import type { Making } from "../../sandboxes/making.ts";
import { inTurn } from "../../sandboxes/pausing.ts";
import { failureBody, notOffered } from "../failures.ts";
import { type Description, findOwn, look, type Sandbox, saveDescription, type Terms, timingOutAt } from "../sandbox.ts";
import { furnish, USUAL_USER, withUser } from "../user.ts";
import { podKeepsNoFiles, requireRunning } from "./life.ts";
import { egressOf, reachOf } from "./network.ts";
import { FORK, NEW_SANDBOX } from "./requests.ts";
import type { Asked, Reply } from "./route.ts";
import { asTemplateFailure, imageOptions } from "./templates.ts";
import { accessView, recordGrant } from "./views.ts";

type NewSandbox = z.output<typeof NEW_SANDBOX>;

function refuseWhatIsNotOffered({ gateway }: Call, asked: NewSandbox): void {
  if (asked.mcp) throw notOffered("gateway for MCP servers", "Start the server as a command, and reach it by getHost");
  if (asked.iam) throw notOffered("workload identities", "Put a token of your own in a header of network.rules");
  if (asked.autoResume?.enabled && (!asked.autoPause || asked.autoPauseMemory === false))
    throw invalid("autoResume needs autoPause, and one that keeps memory. Set both, or leave it out.");
  if (gateway.cluster && asked.autoPauseMemory === false) throw podKeepsNoFiles();
}

function termsOf(asked: NewSandbox): Terms {
  const { allowPublicTraffic, maskRequestHost, httpsPorts } = asked.network ?? {};
  return {
    timeoutMs: asked.timeout,
    keeps: asked.autoPause ? (asked.autoPauseMemory === false ? "files" : "memory") : null,
    autoResume: !!asked.autoResume?.enabled,
    allowInternet: asked.allow_internet_access ?? null,
    egress: egressOf(asked.network ?? {}),
    ingress: {
      allowPublicTraffic: allowPublicTraffic ?? true,
      maskRequestHost: maskRequestHost || undefined,
      httpsPorts: httpsPorts ?? undefined,
    },
  };
}

/** Its timeout is all that ends it, so it may be idle for any time. */
function makingOf(call: Call, description: Description): Making {
  const { terms } = description;
  return {
    terms: () => ({ ...timingOutAt(terms, Date.now() + terms.timeoutMs), idle_ms: null }),
    afterwards: (queries, { id }) =>
      saveDescription(queries, id, description).then(() => recordGrant(queries, call, id)),
  };
}

/** One that does not start is removed, since its client will never hear of it. */
async function boot(call: Call, sandbox: Sandbox): Promise<void> {
  const { row, record } = sandbox;
  try {
    const { generation } = await startBox(call, { row, record, workspace: null }, { generation: 1 });
    await furnish(call.gateway, sandbox, generation);
  } catch (error) {
    const undo = () => releaseClaim(call.database, row.id).then(() => call.tenant.lifecycle.remove(record, true));
    await undo().catch(logged("undo_failed", { sandbox_id: row.id }));
    throw error;
  }
}

/** In its turn, since a request that is sent again with its Idempotency-Key may be here too. */
async function started(call: Call, row: BoxRow, description: Description): Promise<Fields> {
  const sandbox: Sandbox = { ...description, row, record: storedIn(row).record };
  try {
    await inTurn(
      call.gateway,
      row.id,
      async () => (await look(call.gateway, sandbox)).status !== "created" || boot(call, sandbox),
    );
    return accessView(call, sandbox);
  } catch (error) {
    // Told that the database is away, the SDK would make a second one.
    throw error instanceof DatabaseAway ? new HoldfastError(error.code, error.message) : error;
  }
}

export async function create(call: Call, { read }: Asked): Promise<Reply> {
  const asked = await read(NEW_SANDBOX);
  refuseWhatIsNotOffered(call, asked);
  const description = { template: asked.templateID.trim(), terms: termsOf(asked) };
  const reach = reachOf({ ...asked.network, allow_internet_access: asked.allow_internet_access });
  const input = {
    ...imageOptions(description.template),
    entrypoint: [],
    user: `${USUAL_USER.uid}:${USUAL_USER.gid}`,
    env: asked.envVars ?? {},
    labels: asked.metadata ?? {},
    mounts: asked.volumeMounts?.map(({ name, path }) => ({ volume: name, target: path })),
    start: false,
  };
  let hasImage = false;
  const row = await createSandbox(call, input, {
    ...makingOf(call, description),
    asked,
    reach,
    adjust(spec) {
      hasImage = true;
      return withUser(call.tenant, spec);
    },
  }).catch((error) => Promise.reject(hasImage ? error : asTemplateFailure(description.template, error)));
  [call.target, call.detail] = [row.name, { id: row.id }];
  // Otherwise its Idempotency-Key has been used, perhaps with another of the caller's tokens.
  if (!hasImage) await recordGrant(call.database, call, row.id);
  return { status: 201, body: await started(call, row, description) };
}

export async function fork(call: Call, { id, read }: Asked): Promise<Reply> {
  const { timeout, count } = await read(FORK);
  const origin = await findOwn(call, id, "use");
  await requireRunning(call, origin, "fork");
  const terms = { ...origin.terms, timeoutMs: timeout };
  const description = { template: origin.template, terms };
  const forks = Array.from({ length: count ?? 1 }, () => ({}));
  const rows = await forkSandbox(call, { sandbox: id, forks }, makingOf(call, description));
  const body = await mapLimited(rows, BOXES_AT_ONCE, (row) =>
    started(call, row, description).then(
      (sandbox) => ({ sandbox }),
      (error) => ({ error: failureBody(presentable(error, call.operation)) }),
    ),
  );
  return { status: 201, body };
}
