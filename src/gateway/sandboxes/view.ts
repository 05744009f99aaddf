import type { BoxView } from "../../api/operations/all.ts";
import type { BoxInfo } from "../../api/types.ts";
import { isUp } from "../../box/describe.ts";
import { isJob } from "../../box/spec.ts";
import { viewOf } from "../../remote/views.ts";
import { isoTime } from "../../support/durations.ts";
import type { Gateway } from "../gateway.ts";
import { routesOf, UNSUPERVISED } from "../pool/views.ts";
import type { Target } from "./find.ts";

function plainView({ row, record, workspace }: Target, info: BoxInfo): BoxView {
  const { creator, is_shared, expires_at, idle_ms, on_idle, idled_from, idled_to } = row;
  return viewOf(workspace ? { ...info, name: workspace.name } : info, {
    is_job: isJob(record.spec),
    terms:
      expires_at === null ? null : { creator, shared: !!is_shared, expires_at: isoTime(expires_at), idle_ms, on_idle },
    idled: idled_from === null || idled_to === null ? null : [idled_from, idled_to],
  });
}

/** A page of them costs one query for their routes. */
export async function boxViews(gateway: Gateway, boxes: [Target, BoxInfo][]): Promise<BoxView[]> {
  const routes = await routesOf(
    gateway,
    boxes.flatMap(([, info]) => (isUp(info) ? info.id : [])),
  );
  return boxes.map(([target, info]) => {
    const [view, route] = [plainView(target, info), routes.get(info.id)];
    return route ? { ...view, route, problem: route.supervisor === null ? UNSUPERVISED : null } : view;
  });
}

export async function boxView(gateway: Gateway, target: Target, info: BoxInfo): Promise<BoxView> {
  return (await boxViews(gateway, [[target, info]]))[0] as BoxView;
}
