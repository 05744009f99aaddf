import type { ReactNode } from "react";

export interface Column<Row> {
  title: string;
  cell(row: Row): ReactNode;
  /** "actions" is as narrow as it can be, at the end, with a title that only screen readers get. */
  kind?: "number" | "actions";
}

interface TableProps<Row> {
  label: string;
  columns: (Column<Row> | false)[];
  rows: Row[];
  keyOf(row: Row): string | number;
  /** In its place while there are no rows. */
  empty?: ReactNode;
}

export function Table<Row>({ label, columns, rows, keyOf, empty }: TableProps<Row>) {
  if (rows.length === 0 && empty) return empty;
  const present = columns.filter((column) => column !== false);
  return (
    <div className="table">
      <table aria-label={label}>
        <thead>
          <tr>
            {present.map(({ title, kind }) => (
              <th key={title} scope="col" data-kind={kind}>
                <span className={kind === "actions" ? "unseen" : undefined}>{title}</span>
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {rows.map((row) => (
            <tr key={keyOf(row)}>
              {present.map(({ title, kind, cell }) => (
                <td key={title} data-kind={kind}>
                  {cell(row)}
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}
