// Shows one file: as text, as a picture, or as something to download.
import { type CSSProperties, useEffect, useMemo, useState } from "react";
import type { Output } from "../../../src/api/operations/all.ts";
import { asFailure, download, readBlob } from "../../api/client.ts";
import { useQuery } from "../../api/query.ts";
import type { Place } from "../../shell/context.ts";
import { baseName } from "../../support/text.ts";
import { Empty, ErrorState, IconButton, Loaded, Loading, Note } from "../../ui/kit.ts";
import { Deed } from "../parts/controls.tsx";
import { Code, LineNumber, Rows } from "../parts/lines.tsx";
import { revealed, sizeText } from "../parts/text.ts";
import { type Found, operationsOn } from "./disk.ts";

const MAX_TEXT_BYTES = 1024 * 1024;
const MAX_PICTURE_BYTES = 20 * 1024 * 1024;
const PICTURE = /\.(png|jpe?g|gif|webp|avif|bmp|ico|svg)$/i;

interface FileProps {
  place: Place;
  file: Found;
}

/** A `blob:` URL would have the gateway's origin, which an SVG that was opened in a tab of its own would then have. */
function dataUrlOf(bytes: Blob, path: string): Promise<string> {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(String(reader.result));
    reader.onerror = () => reject(reader.error);
    // Browsers tell the other formats by their first bytes.
    reader.readAsDataURL(new Blob([bytes], { type: /\.svg$/i.test(path) ? "image/svg+xml" : "image/png" }));
  });
}

function Picture({ place, file: { path } }: FileProps) {
  const [{ url, error }, setState] = useState<{ url?: string; error?: { message: string } }>({});
  useEffect(() => {
    const ending = new AbortController();
    readBlob(operationsOn(place).download, { ...place, path }, { signal: ending.signal })
      .then(async (bytes) => setState({ url: await dataUrlOf(bytes, path) }))
      .catch((error) => ending.signal.aborted || setState({ error: asFailure(error) }));
    return () => ending.abort();
  }, [place, path]);
  if (error) return <ErrorState title="This picture cannot be shown" error={error} />;
  if (!url) return <Loading />;
  const fail = () => setState({ error: { message: "It is damaged, or is not what its name says. Download it." } });
  return (
    <div className="scroller file-picture">
      <img src={url} alt={baseName(path)} onError={fail} />
    </div>
  );
}

/** Null if it is not text. */
function linesIn({ content, next_offset }: Output<"files.read">): string[] | null {
  const bytes = Uint8Array.from(atob(content), (character) => character.charCodeAt(0));
  if (bytes.includes(0)) return null;
  const text = new TextDecoder().decode(bytes, { stream: next_offset !== null });
  return text === "" ? [] : text.replace(/\r?\n$/, "").split(/\r?\n/);
}

function Lines({ part }: { part: Output<"files.read"> }) {
  const lines = useMemo(() => linesIn(part), [part]);
  if (lines?.length === 0) return <Empty icon="file" title="This file is empty" />;
  if (!lines) {
    return (
      <Empty icon="file" title="This file is not text">
        Download it to open it in another program.
      </Empty>
    );
  }
  return (
    <>
      {part.next_offset !== null && (
        <Note>This is its first {sizeText(MAX_TEXT_BYTES)}. Download it for the rest.</Note>
      )}
      <div className="scroller file-text" style={{ "--digits": String(lines.length).length } as CSSProperties}>
        <Rows rows={lines}>
          {(text, index) => (
            <div key={index} className="line">
              <LineNumber value={index + 1} />
              <Code text={text} />
            </div>
          )}
        </Rows>
      </div>
    </>
  );
}

function Text({ place, file: { path } }: FileProps) {
  const query = useQuery(operationsOn(place).read, { ...place, path, encoding: "base64", max_bytes: MAX_TEXT_BYTES });
  return <Loaded query={query}>{(part) => <Lines part={part} />}</Loaded>;
}

export function Viewer({ place, file, onClose }: FileProps & { onClose(): void }) {
  const { path, type, size } = file;
  const name = baseName(path);
  const Content = PICTURE.test(name) && size <= MAX_PICTURE_BYTES ? Picture : Text;
  return (
    <section className="file-viewer" aria-label={name}>
      <div className="view-bar">
        <IconButton icon="arrow-left" label="Back to the files" onClick={onClose} />
        <h3 className="truncate grow" title={path}>
          {revealed(name)} {type === "file" && <span className="hint">{sizeText(size)}</span>}
        </h3>
        {type !== "other" && (
          <Deed small icon="download" run={() => download(operationsOn(place).download, { ...place, path }, name)}>
            Download
          </Deed>
        )}
      </div>
      {type === "other" ? (
        <Empty icon="plug" title="This is a pipe, a socket or a device">
          Reading it could wait for ever. Use a terminal.
        </Empty>
      ) : (
        <Content place={place} file={file} />
      )}
    </section>
  );
}
