// `holdfast vm setup`: stores a kernel for guests, once it has been seen to boot one.
import { createHash } from "node:crypto";
import { promises } from "node:fs";
import { HoldfastError } from "../../../../api/errors.ts";
import type { Accel } from "../../../../api/types.ts";
import { ignore } from "../../../../support/async.ts";
import { errorMessage, explained } from "../../../../support/failures.ts";
import { replaceFile } from "../../../../support/files.ts";
import { quoted } from "../../../../support/text.ts";
import { BOARDS, type Board, type Guest, KERNEL_FILE, MODULES_FILE, READABLE, recordGuest } from "../guest-files.ts";
import { chooseAccel, findHelper, requirePlatform } from "../host.ts";
import { modulesArchive } from "../initramfs.ts";
import { fetchedKernel, installedKernel, type Kernel, namedKernel } from "./kernels.ts";
import { modulesFor } from "./modules.ts";
import { quickestForm } from "./unpack.ts";

export interface SetupRequest {
  /** Where the guest's files are kept. */
  folder: string;
  kernel: string | undefined;
  /** Fetch one, even if one is installed. */
  fetch: boolean;
  /** Otherwise each is tried in turn. */
  board: Board | undefined;
  accel: Accel | undefined;
  tell(news: string): void;
  /** Runs a box from the guest's files in that folder. */
  tryOut(folder: string, accel: Accel): Promise<void>;
}

export type SetupResult = Omit<Guest, "files"> & { accel: Accel };

/** `folder` then holds all that a boot needs. */
async function draft(folder: string, kernel: Kernel, image: Buffer, board: Board): Promise<Guest> {
  const modules = modulesArchive(await modulesFor(kernel.modules, board));
  const files = createHash("sha256").update(image).update(modules).digest("hex").slice(0, 16);
  await replaceFile(`${folder}/${files}/${KERNEL_FILE}`, image, READABLE);
  await replaceFile(`${folder}/${files}/${MODULES_FILE}`, modules);
  const guest = { release: kernel.release, board, files };
  await recordGuest(folder, guest);
  return guest;
}

/** Boxes that are running have their kernel in memory, so the old one can go. */
async function install(folder: string, scratch: string, guest: Guest): Promise<void> {
  const place = `${folder}/${guest.files}`;
  await promises.rm(place, { recursive: true, force: true });
  await promises.rename(`${scratch}/${guest.files}`, place);
  await recordGuest(folder, guest);
  const old = (await promises.readdir(folder)).filter((name) => /^[0-9a-f]+$/.test(name) && name !== guest.files);
  for (const name of old) await promises.rm(`${folder}/${name}`, { recursive: true, force: true });
}

async function setUpIn(scratch: string, accel: Accel, request: SetupRequest): Promise<SetupResult> {
  const { folder, tell, tryOut } = request;
  const kernel = request.kernel
    ? await namedKernel(request.kernel, scratch)
    : ((request.fetch ? undefined : installedKernel()) ?? (await fetchedKernel(scratch, tell)));
  const image = await quickestForm(kernel.image);
  const failures: string[] = [];
  for (const board of request.board ? [request.board] : BOARDS) {
    tell(`Booting a trial box with Linux ${kernel.release}, on QEMU's ${board}`);
    let guest: Guest;
    try {
      guest = await draft(scratch, kernel, image, board);
      await tryOut(scratch, accel);
    } catch (error) {
      failures.push(`On ${board}: ${errorMessage(error)}`);
      continue;
    }
    await install(folder, scratch, guest);
    return { release: kernel.release, board, accel };
  }
  throw new HoldfastError(
    "boot_failed",
    `Linux ${kernel.release} ran no box, so it was not kept.\n${failures.join("\n")}`,
  );
}

/** If it fails, the kernel that was there stays. */
export async function setUp(request: SetupRequest): Promise<SetupResult> {
  requirePlatform();
  findHelper("QEMU");
  findHelper("virtiofsd");
  const { accel, warning } = chooseAccel(request.accel);
  if (warning) request.tell(warning);
  let scratch: string | undefined;
  try {
    await promises.mkdir(request.folder, { recursive: true, mode: 0o700 });
    scratch = await promises.mkdtemp(`${request.folder}/.draft-`);
    return await setUpIn(scratch, accel, request);
  } catch (error) {
    throw explained(`set up ${quoted(request.folder)}`, error);
  } finally {
    if (scratch) await promises.rm(scratch, { recursive: true, force: true }).catch(ignore);
  }
}
