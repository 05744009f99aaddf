// Who a box from an OCI image runs as, and which ids it has.
import { type Account, findImageAccount, parseAccounts } from "../../image/accounts.ts";
import type { ImageRecord } from "../../image/store/catalog.ts";
import type { IdMap, SubordinateIds } from "../../keeper/id-map.ts";
import { subordinateRanges } from "../../keeper/subordinate.ts";
import { invalid } from "../../support/failures.ts";
import { quoted } from "../../support/text.ts";
import type { HostDriver } from "../driver.ts";

// The first that useradd gives.
const USUAL_ID = 1000;

type Ids = Pick<Account, "uid" | "gid">;

/** `wanted` is in place of the image's own. */
export function imageUser({ image, survey }: ImageRecord, wanted = image.defaults.user): Account {
  return findImageAccount(wanted || "0", parseAccounts(survey?.passwd ?? "", survey?.group ?? ""));
}

/** An image's accounts can be read only once it is unpacked, for some user. A wrong guess costs a second unpacking. */
export function likelyUser(record: ImageRecord, wanted = record.image.defaults.user): Ids {
  if (record.survey) {
    try {
      return imageUser(record, wanted);
    } catch {
      // Whoever makes a box of it will be told.
    }
  }
  const [user, group = user] = wanted.split(":");
  const idOf = (text = "") => (text === "root" ? 0 : /^\d{0,9}$/.test(text) ? Number(text) : USUAL_ID);
  return { uid: idOf(user), gid: idOf(group) };
}

/** Null where the driver needs none, or the caller has none or does without. */
export function subordinateIdsFor(driver: HostDriver, { uid, gid }: Ids): SubordinateIds | null {
  const setting = process.env.HOLDFAST_IDS?.trim() || "auto";
  if (setting !== "auto" && setting !== "single") {
    throw invalid(`HOLDFAST_IDS is "auto" or "single", and not ${quoted(setting)}.`);
  }
  const ranges = setting === "auto" && !driver.capabilities().manyUsers && subordinateRanges();
  return ranges ? { scheme: "subordinate", uid, gid, ...ranges } : null;
}

export function idMapFor(driver: HostDriver, user: Ids): IdMap {
  if (driver.capabilities().manyUsers) return { scheme: "shifted" };
  return subordinateIdsFor(driver, user) ?? { scheme: "single", uid: user.uid, gid: user.gid };
}
