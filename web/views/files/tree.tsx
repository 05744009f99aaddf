// A tree of files, in which a folder is listed when it is first opened.
import { type KeyboardEvent, useState } from "react";
import { useQuery } from "../../api/query.ts";
import type { Place } from "../../shell/context.ts";
import { Button, ErrorNote, Icon } from "../../ui/kit.ts";
import { revealed, sizeText } from "../parts/text.ts";
import { type FileInfo, type Found, joinPath, leadsToFolder, operationsOn } from "./disk.ts";

const INDENT_PX = 14;

interface TreeProps {
  place: Place;
  path: string;
  selected: string | undefined;
  onSelect(found: Found): void;
}

type BranchProps = TreeProps & { level: number };

function Row({ file, isFirst, ...branch }: BranchProps & { file: FileInfo; isFirst: boolean }) {
  const { place, path, level, selected, onSelect } = branch;
  const [type, setType] = useState(file.type);
  const [isOpen, setOpen] = useState(false);
  async function activate() {
    const isFolder = type === "directory" || (type === "symlink" && (await leadsToFolder(place, path)));
    if (isFolder) setType("directory");
    setOpen(isFolder && !isOpen);
    onSelect({ path, size: file.size, type: isFolder ? "directory" : type });
  }
  const isFolder = type === "directory";
  return (
    <>
      <button
        type="button"
        role="treeitem"
        aria-label={file.name}
        aria-level={level}
        aria-selected={path === selected}
        aria-expanded={isFolder ? isOpen : undefined}
        tabIndex={path === selected || isFirst ? 0 : -1}
        title={file.target ? `${file.name} → ${file.target}` : file.name}
        data-folder={isFolder ? path : undefined}
        style={{ paddingLeft: level * INDENT_PX - 10 }}
        onClick={activate}
      >
        {isFolder ? <Icon name={isOpen ? "chevron-down" : "chevron-right"} /> : <span className="icon" />}
        <Icon name={file.type === "symlink" ? "link" : isFolder ? "folder" : "file"} />
        <span className="truncate grow">{revealed(file.name)}</span>
        {type === "file" && <span className="hint">{sizeText(file.size)}</span>}
      </button>
      {isOpen && (
        <div data-folder={path}>
          <Listing {...branch} level={level + 1} offset={0} />
        </div>
      )}
    </>
  );
}

/** A page of a folder, and on request the next. */
function Listing({ offset, ...branch }: BranchProps & { offset: number }) {
  const { place, path, level } = branch;
  const { data, error, refetch } = useQuery(operationsOn(place).list, { ...place, path, offset });
  const [hasMore, setMore] = useState(false);
  const remark = { className: "tree-remark hint", style: { paddingLeft: level * INDENT_PX + 10 } };
  if (error) return <ErrorNote error={error} retry={refetch} />;
  if (!data) return <p {...remark}>Loading…</p>;
  if (data.items.length === 0) return <p {...remark}>Empty. Drop files here to upload them.</p>;
  const files = data.items.toSorted((a, b) => Number(b.type === "directory") - Number(a.type === "directory"));
  return (
    <>
      {files.map((file, index) => (
        <Row
          key={`${file.type} ${file.name}`}
          {...branch}
          path={joinPath(path, file.name)}
          file={file}
          isFirst={level === 1 && offset + index === 0}
        />
      ))}
      {data.next_offset !== null &&
        (hasMore ? (
          <Listing {...branch} offset={data.next_offset} />
        ) : (
          <Button small tone="quiet" onClick={() => setMore(true)}>
            Show more
          </Button>
        ))}
    </>
  );
}

/** The keys of WAI-ARIA's tree: arrows, Home, End, and a name's first letter. */
function navigate(event: KeyboardEvent<HTMLElement>): void {
  const rows = [...event.currentTarget.querySelectorAll<HTMLElement>("[role=treeitem]")];
  const index = rows.indexOf(event.target as HTMLElement);
  const [row, { key }] = [rows[index], event];
  if (!row || event.ctrlKey || event.metaKey || event.altKey) return;
  const parent = rows.slice(0, index).findLast(({ ariaLevel }) => Number(ariaLevel) < Number(row.ariaLevel));
  const moves: Record<string, HTMLElement | undefined> = {
    ArrowDown: rows[index + 1],
    ArrowUp: rows[index - 1],
    ArrowRight: row.ariaExpanded ? rows[index + 1] : row,
    ArrowLeft: parent,
    Home: rows[0],
    End: rows.at(-1),
  };
  const startsSo = ({ ariaLabel }: HTMLElement) => ariaLabel?.toLowerCase().startsWith(key.toLowerCase());
  if (row.ariaExpanded === { ArrowRight: "false", ArrowLeft: "true" }[key]) row.click();
  else if (key in moves) moves[key]?.focus();
  else if (/^\S$/.test(key)) [...rows.slice(index + 1), ...rows].find(startsSo)?.focus();
  else return;
  event.preventDefault();
}

export function Tree(props: TreeProps) {
  return (
    <div className="scroller file-tree" role="tree" aria-label="Files" data-folder={props.path} onKeyDown={navigate}>
      <Listing {...props} level={1} offset={0} />
    </div>
  );
}
