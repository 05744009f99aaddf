// Undoes the compression of a kernel or a module.
import { execFile } from "node:child_process";
import { Readable } from "node:stream";
import { HoldfastError } from "../../../../api/errors.ts";
import { compressionOf, decompress } from "../../../../image/tar/compression.ts";
import { errorCode } from "../../../../support/failures.ts";

// A stock kernel comes to 50 or 70 MiB.
const MAX_BYTES = 256 * 1024 ** 2;
const LZ4_MAGIC = 0x184c2102;
// Offsets in the header of x86's boot protocol.
const Header = { setupSectors: 0x1f1, magic: 0x202, version: 0x20e, payload: 0x248, payloadLength: 0x24c };
// The ELF note of the entry point for PVH: a name of 4 bytes, a value of 4 or 8, and the type 18.
const PVH_NOTES = ["04000000080000001200000058656e00", "04000000040000001200000058656e00"];

function damaged(): HoldfastError {
  return new HoldfastError("corrupt", "The kernel or one of its modules is damaged. Fetch it again.");
}

/** The "legacy" frames that the kernel's build makes. `size` is what they come to. */
function unlz4(input: Buffer, size: number): Buffer {
  const output = Buffer.allocUnsafe(size);
  let [from, to] = [4, 0];
  const lengthFrom = (start: number) => {
    let length = start;
    for (let more = start === 15; more; from++) {
      length += input.readUInt8(from);
      more = input[from] === 255;
    }
    return length;
  };
  while (from < input.length) {
    const blockEnd = from + 4 + input.readUInt32LE(from);
    for (from += 4; from < blockEnd; ) {
      const token = input.readUInt8(from++);
      const literals = lengthFrom(token >> 4);
      for (const end = from + literals; from < end; ) output[to++] = input[from++] as number;
      if (from >= blockEnd) break;
      const distance = input.readUInt16LE(from);
      from += 2;
      const end = to + lengthFrom(token & 15) + 4;
      if (distance === 0 || distance > to || end > size) throw damaged();
      for (; to < end; to++) output[to] = output[to - distance] as number;
    }
  }
  if (to !== size) throw damaged();
  return output;
}

function unxz(input: Buffer): Promise<Buffer> {
  return new Promise((resolve, reject) => {
    const options = { encoding: "buffer", maxBuffer: MAX_BYTES } as const;
    const child = execFile("xz", ["--decompress", "--single-stream"], options, (error, stdout) => {
      if (!error) resolve(stdout);
      else if (errorCode(error) !== "ENOENT") reject(damaged());
      else reject(new HoldfastError("unsupported", "This kernel is compressed with xz. Install xz-utils, or xz."));
    });
    child.stdin?.on("error", () => {}).end(input);
  });
}

/** Takes gzip, zstd, xz, or none. */
export async function unpacked(input: Buffer): Promise<Buffer> {
  if (compressionOf(input) === "xz") return unxz(input);
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of decompress(Readable.from([input]))) {
    size += chunk.length;
    if (size > MAX_BYTES) throw damaged();
    chunks.push(chunk);
  }
  return Buffer.concat(chunks);
}

/** Such as "6.1.0-59-cloud-amd64". Undefined for a file that is not an x86 kernel. */
export function releaseOf(image: Buffer): string | undefined {
  if (image.length < Header.payloadLength + 4 || image.toString("latin1", Header.magic, Header.magic + 4) !== "HdrS")
    return undefined;
  const start = 0x200 + image.readUInt16LE(Header.version);
  return /^\d+\.\d+[\w.+~-]*/.exec(image.toString("latin1", start, start + 128))?.[0];
}

async function payloadOf(image: Buffer): Promise<Buffer | undefined> {
  const start = (image.readUInt8(Header.setupSectors) + 1) * 512 + image.readUInt32LE(Header.payload);
  const end = start + image.readUInt32LE(Header.payloadLength);
  if (end > image.length || end - start < 16) throw damaged();
  // Its size follows it, and in gzip is a part of it.
  const [packed, size] = [image.subarray(start, end - 4), image.readUInt32LE(end - 4)];
  if (size > MAX_BYTES) throw damaged();
  if (packed.readUInt32LE(0) === LZ4_MAGIC) return unlz4(packed, size);
  const compression = compressionOf(packed);
  if (compression === "gzip") return unpacked(image.subarray(start, end));
  return compression === "xz" || compression === "zstd" ? unpacked(packed) : undefined;
}

/** The kernel within, if QEMU can enter that directly, which spares each boot the unpacking. Otherwise the image. */
export async function quickestForm(image: Buffer): Promise<Buffer> {
  const kernel = await payloadOf(image).catch((error) => {
    throw error instanceof RangeError ? damaged() : error;
  });
  return kernel && PVH_NOTES.some((note) => kernel.includes(note, 0, "hex")) ? kernel : image;
}
