import { loadMember } from "../bundles/load.ts";
import { defineCommand } from "../command.ts";
import { MEMBER_FLAGS } from "../gateway/member-flags.ts";
import { standard } from "../report.ts";

// Names are looked up on these threads, of which one box takes four at most.
const THREADS = "64";

export default defineCommand({
  summary: "Run a member of a gateway's pool, which carries its boxes' connections",
  usage: "--gateway URL[,URL…] --token-file FILE",
  flags: MEMBER_FLAGS,
  operands: [0, 0],
  async run({ flags }) {
    process.env.UV_THREADPOOL_SIZE ??= THREADS; // it is read at the threads' first use
    const { memberConfig, runMember } = await loadMember();
    const [config, stopping] = [memberConfig(flags), new AbortController()];
    for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) process.once(signal, () => stopping.abort());
    standard("stderr"); // the log's reader may leave
    await runMember(config, stopping.signal);
    return 0;
  },
});
