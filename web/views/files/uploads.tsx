// Sends files one at a time, which leaves the browser's other connections for the rest of the page.
import { useState } from "react";
import { asFailure, upload } from "../../api/client.ts";
import { invalidate } from "../../api/query.ts";
import type { Place } from "../../shell/context.ts";
import { counted } from "../../support/text.ts";
import { Button, choose, toast, toastError } from "../../ui/kit.ts";
import { sizeText } from "../parts/text.ts";
import { joinPath, namesIn, operationsOn } from "./disk.ts";

const MAX_NAMES_TOLD = 5;

interface Progress {
  name: string;
  sentBytes: number;
  totalBytes: number;
  cancel(): void;
}

/** Resolves to those that are to be sent. */
async function withConsent(place: Place, folder: string, files: File[]): Promise<File[]> {
  const taken = await namesIn(place, folder);
  const clashes = files.filter(({ name }) => taken.has(name)).map(({ name }) => name);
  if (clashes.length === 0) return files;
  const names = clashes.slice(0, MAX_NAMES_TOLD).join(", ") + (clashes.length > MAX_NAMES_TOLD ? " and more" : "");
  const answer = await choose(
    { title: `Replace ${counted(clashes.length, "file")}?`, body: `${folder} has ${names} already.` },
    [...(clashes.length < files.length ? [{ action: "Skip those" }] : []), { action: "Replace", tone: "danger" }],
  );
  return answer === "Replace" ? files : answer ? files.filter(({ name }) => !taken.has(name)) : [];
}

export function useUploads(place: Place) {
  const [progress, setProgress] = useState<Progress>();

  async function sendAll(folder: string, files: File[], ending: AbortController) {
    const totalBytes = files.reduce((total, { size }) => total + size, 0);
    let doneBytes = 0;
    for (const file of files) {
      const onProgress = (bytes: number) =>
        setProgress({ name: file.name, sentBytes: doneBytes + bytes, totalBytes, cancel: () => ending.abort() });
      onProgress(0);
      const input = { ...place, path: joinPath(folder, file.name) };
      await upload(operationsOn(place).upload, input, file, { signal: ending.signal, onProgress }).catch((error) => {
        // A file is written in place as it arrives.
        if (ending.signal.aborted || asFailure(error).code === "unavailable")
          toast(`${input.path} may be incomplete. Upload it again, or remove it.`, { tone: "bad" });
        throw error;
      });
      doneBytes += file.size;
    }
    if (files.length > 0) toast(`Uploaded ${counted(files.length, "file")} to ${folder}.`);
  }

  async function send(folder: string, files: File[]) {
    if (progress) return toast("Another upload is under way. Wait for it, or cancel it.", { tone: "warn" });
    const ending = new AbortController();
    try {
      await sendAll(folder, await withConsent(place, folder, files), ending);
    } catch (error) {
      if (!ending.signal.aborted) toastError(error);
    }
    setProgress(undefined);
    await invalidate(operationsOn(place).family);
  }

  return { progress, send };
}

export function UploadProgress({ name, sentBytes, totalBytes, cancel }: Progress) {
  return (
    <div className="file-upload">
      <span className="truncate">{name}</span>
      <progress aria-label="Upload" value={sentBytes} max={totalBytes} />
      <span className="hint">
        {sizeText(sentBytes)} of {sizeText(totalBytes)}
      </span>
      <Button small onClick={cancel}>
        Cancel
      </Button>
    </div>
  );
}
