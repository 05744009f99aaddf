// Has the headless agent change a copy of a folder. A server of two canned replies stands in for the model.
import { once } from "node:events";
import { mkdtempSync, readdirSync, rmSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { Runtime, runAgent } from "holdfast";

const call = { id: "1", function: { name: "bash", arguments: '{"command":"echo hello > greeting.txt"}' } };
const replies = [{ tool_calls: [call] }, { content: "I wrote greeting.txt." }];
const model = createServer((_, response) => response.end(JSON.stringify({ choices: [{ message: replies.shift() }] })));
await once(model.listen(0, "127.0.0.1"), "listening");

const workspace = mkdtempSync(`${tmpdir()}/project-`);
const { status, answer, box } = await runAgent({
  prompt: "Write a greeting",
  endpoint: { url: `http://127.0.0.1:${model.address().port}/v1`, model: "canned" },
  workspace,
  review: true,
  onEvent(event) {
    if (event.type === "tool_call") console.log(event.input.command); // → echo hello > greeting.txt
  },
});
console.log(status, answer, readdirSync(workspace)); // → completed I wrote greeting.txt. []

const runtime = await Runtime.open();
const work = await runtime.get(box);
await work.apply();
console.log(readdirSync(workspace)); // → [ 'greeting.txt' ]

await work.remove();
await runtime.close();
model.close();
rmSync(workspace, { recursive: true });
