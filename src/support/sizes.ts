const UNITS = ["B", "KiB", "MiB", "GiB", "TiB"];

/** Such as "512m", "1.5GiB" or "100 kB". As in Docker, every unit is a power of 1,024. Undefined for anything else. */
export function parseSize(text: string): number | undefined {
  const [, count, unit = ""] = /^(\d+|\d*\.\d+) ?(b|[kmgt](?=(?:i?b?)$))(?:(?<!b)i?b?)?$/i.exec(text.trim()) ?? [];
  return count === undefined ? undefined : Math.round(Number(count) * 1024 ** "bkmgt".indexOf(unit.toLowerCase()));
}

/** Such as "812 B" or "1.5 GiB". */
export function formatSize(bytes: number): string {
  const power = Math.max(
    0,
    UNITS.findLastIndex((_, each) => bytes >= 1024 ** each),
  );
  const count = bytes / 1024 ** power;
  return `${Number(count.toFixed(count < 100 ? 1 : 0))} ${UNITS[power]}`;
}
