// The thread that emulates one org's terminals. entry/screens.cjs starts it.
import { getPriority, setPriority } from "node:os";
import { parentPort } from "node:worker_threads";
import { Emulator } from "../terminals/emulator.ts";
import type { Order, Outcome } from "../terminals/screens.ts";

// On Linux this is the thread's alone. A flood can wait, and a keystroke cannot.
const NICENESS = 10;

function obey(emulator: Emulator, order: Order): unknown {
  switch (order.kind) {
    case "resize":
      return emulator.resize(order.size);
    case "colors":
      emulator.colors = order.colors;
      return undefined;
    case "picture":
      return emulator.picture(order.onlyScreen);
    case "text":
      return emulator.text(order.onlyScreen);
    case "close":
      return emulator.dispose();
    default:
      return undefined;
  }
}

export function serveScreens(): void {
  const emulators = new Map<number, Emulator>();
  if (process.platform === "linux") setPriority(Math.max(NICENESS, getPriority()));
  parentPort?.on("message", ({ screen, order }: { screen: number; order: Order }) => {
    if (order.kind === "open") emulators.set(screen, new Emulator(order.size));
    const emulator = emulators.get(screen);
    if (order.kind === "close") emulators.delete(screen);
    // An empty write puts any other order in its place among the output.
    emulator?.write(order.kind === "write" ? order.bytes : "", (reaction) => {
      const value = order.kind === "write" ? reaction : obey(emulator, order);
      parentPort?.postMessage({ screen, value } satisfies Outcome);
    });
  });
}
