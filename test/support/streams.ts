import { expect } from "vitest";

export async function bytesOf(stream) {
  return Buffer.concat(await stream.toArray());
}

export async function textOf(stream) {
  return (await bytesOf(stream)).toString();
}

/** Reads a stream in the background. */
export function listen(stream) {
  const heard = { text: "", until: (wanted) => expect.poll(() => heard.text).toMatch(wanted) };
  stream.on("data", (chunk) => {
    heard.text += chunk;
  });
  return heard;
}

export function sh(script) {
  return ["sh", "-c", script];
}

/** Shell that waits until the test makes that file in the box. */
export function untilFile(path) {
  return `until [ -e ${path} ]; do sleep 0.01; done`;
}

export async function failureOf(work) {
  const outcome = await Promise.resolve(work).then(
    (value) => ({ value }),
    (error) => ({ error }),
  );
  expect(outcome).toHaveProperty("error");
  return outcome.error;
}
