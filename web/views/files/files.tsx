import { type DragEvent, useMemo, useRef, useState } from "react";
import { invalidate, useQuery } from "../../api/query.ts";
import type { Place } from "../../shell/context.ts";
import { Button, Empty, ErrorState, IconButton, Input, Loading, textIn, toast } from "../../ui/kit.ts";
import { placeOf } from "../parts/place.ts";
import type { ViewProps } from "../registry.tsx";
import { type Found, joinPath, operationsOn, parentOf } from "./disk.ts";
import { Tree } from "./tree.tsx";
import { UploadProgress, useUploads } from "./uploads.tsx";
import { Viewer } from "./viewer.tsx";
import "./files.css";

function Browser({ place, root, goTo }: { place: Place; root: string; goTo(path: string): void }) {
  const [selected, setSelected] = useState<Found>();
  const [opened, setOpened] = useState<Found>();
  const [dropFolder, setDropFolder] = useState<string>();
  const { progress, send } = useUploads(place);
  const [picker, body] = [useRef<HTMLInputElement>(null), useRef<HTMLDivElement>(null)];
  const find = (selector: string) => body.current?.querySelector<HTMLElement>(selector);
  const isHere = (found: Found | undefined): found is Found => !!found?.path.startsWith(joinPath(root, ""));
  const folder = !isHere(selected) ? root : selected.type === "directory" ? selected.path : parentOf(selected.path);

  function select(found: Found) {
    setSelected(found);
    if (found.type === "directory") return;
    setOpened(found);
    // In a narrow pane the file takes the tree's place, and so has to take the focus too.
    requestAnimationFrame(() => find("[role=tree]")?.checkVisibility() || find(".file-viewer button")?.focus());
  }

  function closeViewer() {
    setOpened(undefined);
    requestAnimationFrame(() => find("[aria-selected=true]")?.focus());
  }

  function dragOver(event: DragEvent) {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    setDropFolder((event.target as Element).closest<HTMLElement>("[data-folder]")?.dataset.folder ?? folder);
  }

  function drop(event: DragEvent) {
    event.preventDefault();
    setDropFolder(undefined);
    const { items, files } = event.dataTransfer;
    if ([...items].some((item) => item.webkitGetAsEntry()?.isDirectory))
      toast("A folder cannot be uploaded. Drop its files, or an archive of it.", { tone: "warn" });
    else if (files.length > 0) void send(dropFolder ?? folder, [...files]);
  }

  return (
    <section
      className="files"
      aria-label="File browser"
      onDragOver={dragOver}
      onDragLeave={() => setDropFolder(undefined)}
      onDrop={drop}
    >
      <form
        className="view-bar"
        onSubmit={(event) => {
          event.preventDefault();
          const typed = textIn(new FormData(event.currentTarget), "path") ?? root;
          goTo(typed.startsWith("/") ? typed : joinPath(root, typed));
        }}
      >
        <IconButton
          icon="arrow-up"
          label="Go up a folder"
          disabled={root === "/"}
          onClick={() => goTo(parentOf(root))}
        />
        <Input key={root} name="path" className="mono grow" aria-label="Folder" defaultValue={root} />
        <IconButton icon="refresh" label="Refresh" onClick={() => invalidate(operationsOn(place).family)} />
        <Button small icon="upload" title={`Upload to ${folder}`} onClick={() => picker.current?.click()}>
          Upload
        </Button>
        <input
          ref={picker}
          type="file"
          multiple
          hidden
          onChange={({ target }) => {
            void send(folder, [...(target.files ?? [])]);
            target.value = "";
          }}
        />
      </form>
      <div className="files-body" ref={body}>
        <Tree key={root} place={place} path={root} selected={selected?.path} onSelect={select} />
        {opened ? (
          <Viewer key={opened.path} place={place} file={opened} onClose={closeViewer} />
        ) : (
          <Empty icon="file" title="Choose a file to read it">
            To upload, drop files on a folder.
          </Empty>
        )}
      </div>
      {progress && <UploadProgress {...progress} />}
      {dropFolder && (
        <div className="files-drop">
          <span>Upload to {dropFolder}</span>
        </div>
      )}
    </section>
  );
}

export function Files({ view, replace }: ViewProps) {
  const { host, sandbox, path } = view;
  const place = useMemo(() => placeOf({ host, sandbox }), [host, sandbox]);
  const onHost = useQuery("hosts.get", host && !path ? { host } : null);
  const inBox = useQuery("sandboxes.get", sandbox && !path ? { sandbox } : null);
  const root = path ?? (onHost.data && (onHost.data.home ?? "/")) ?? inBox.data?.cwd;
  if (root) return <Browser place={place} root={root} goTo={(to) => replace({ ...view, path: to })} />;
  const { error, refetch } = host ? onHost : inBox;
  return error ? <ErrorState error={error} retry={refetch} /> : <Loading />;
}
