import type { BoxView } from "../../api/operations/all.ts";
import type { BoxInfo } from "../../api/types.ts";
import { isJob } from "../../box/spec.ts";
import { viewOf } from "../../remote/views.ts";
import { isoTime } from "../../support/durations.ts";
import type { Target } from "./find.ts";

export function boxView({ row, record, workspace }: Target, info: BoxInfo): BoxView {
  const { creator, is_shared, expires_at, idle_ms, on_idle, idled_from, idled_to } = row;
  return viewOf(workspace ? { ...info, name: workspace.name } : info, {
    is_job: isJob(record.spec),
    terms:
      expires_at === null ? null : { creator, shared: !!is_shared, expires_at: isoTime(expires_at), idle_ms, on_idle },
    idled: idled_from === null || idled_to === null ? null : [idled_from, idled_to],
  });
}
