// Each is one stroked path on a grid of 16.
import { classes } from "../support/text.ts";

function ring(x: number, y: number, radius: number): string {
  return `M${x - radius} ${y}a${radius} ${radius} 0 1 0 ${2 * radius} 0a${radius} ${radius} 0 1 0 ${-2 * radius} 0`;
}

const FRAME = "M3.5 2.5h9A1.5 1.5 0 0 1 14 4v8a1.5 1.5 0 0 1-1.5 1.5h-9A1.5 1.5 0 0 1 2 12V4a1.5 1.5 0 0 1 1.5-1.5z";
const SHEET = "M9 1.8H4.5a1 1 0 0 0-1 1v10.4a1 1 0 0 0 1 1h7a1 1 0 0 0 1-1V5.3z";

const PATHS = {
  alert: "M8 2.2 14.3 13.3H1.7zM8 6.5v3M8 11.4v.1",
  anchor: `${ring(8, 3.5, 1.6)}M8 5.2V14M2.5 9a5.5 5 0 0 0 11 0M5.5 7.8h5`,
  "arrow-down": "M8 3v10M4 9l4 4 4-4",
  "arrow-left": "M13 8H3M7 4 3 8l4 4",
  "arrow-right": "M3 8h10M9 4l4 4-4 4",
  "arrow-up": "M8 13V3M4 7l4-4 4 4",
  bell: "M4 7a4 4 0 0 1 8 0c0 3 1.3 4.5 1.3 4.5H2.7S4 10 4 7zM6.7 13.7h2.6",
  box: "M8 1.8 13.5 4.8v6.4L8 14.2 2.5 11.2V4.8zM2.7 5 8 8l5.3-3M8 8v6",
  branch: `${ring(4.5, 3.5, 1.5)}${ring(4.5, 12.5, 1.5)}${ring(11.5, 4.5, 1.5)}M4.5 5v6M11.5 6c0 3-7 1.5-7 5`,
  check: "M3 8.5 6.5 12 13 4.5",
  "chevron-down": "M4.5 6.3 8 9.8l3.5-3.5",
  "chevron-right": "M6.3 4.5 9.8 8l-3.5 3.5",
  clock: `${ring(8, 8, 6)}M8 4.8V8l2.2 1.4`,
  close: "M4 4l8 8M12 4l-8 8",
  commit: `${ring(8, 8, 2.5)}M1.5 8h4M10.5 8h4`,
  copy: "M6.5 5.5h6a1 1 0 0 1 1 1v6a1 1 0 0 1-1 1h-6a1 1 0 0 1-1-1v-6a1 1 0 0 1 1-1zM2.5 10.5v-7a1 1 0 0 1 1-1h7",
  diff: `${SHEET}M8 5v4M6 7h4M6 11.3h4`,
  download: "M8 2.5v8M4.8 7.5 8 10.7l3.2-3.2M3 13.5h10",
  edit: "M2.5 13.5l.7-3.2 7.8-7.8 2.5 2.5-7.8 7.8zM9.5 4 12 6.5",
  external: "M9.5 2.5h4v4M13.5 2.5l-6 6M11.5 9.5v3a1 1 0 0 1-1 1h-7a1 1 0 0 1-1-1v-7a1 1 0 0 1 1-1h3",
  eye: `M1.5 8S4 3.5 8 3.5 14.5 8 14.5 8 12 12.5 8 12.5 1.5 8 1.5 8z${ring(8, 8, 1.8)}`,
  file: `${SHEET}M9 2v3.3h3.3`,
  folder: "M2 4a1 1 0 0 1 1-1h3l1.5 1.8H13a1 1 0 0 1 1 1V12a1 1 0 0 1-1 1H3a1 1 0 0 1-1-1z",
  globe: `${ring(8, 8, 6)}M2 8h12M8 2c-3.2 3-3.2 9 0 12 3.2-3 3.2-9 0-12`,
  host: "M2.5 2.8h11v4.2h-11zM2.5 9h11v4.2h-11zM5 4.9h.1M5 11.1h.1",
  info: `${ring(8, 8, 6)}M8 7.5V11M8 5.1v.1`,
  key: `${ring(5, 11, 2.7)}M7 9l6.3-6.3M11 5l2 2`,
  keyboard: "M1.5 4h13v8h-13zM4.3 6.7h.1M6.8 6.7h.1M9.2 6.7h.1M11.7 6.7h.1M5.5 9.5h5",
  laptop: "M3 3.5h10V11H3zM1.5 13.2h13",
  link: "M6.5 9.5l3-3M7.3 4.5l1-1a3 3 0 0 1 4.2 4.2l-1 1M8.7 11.5l-1 1a3 3 0 0 1-4.2-4.2l1-1",
  lock: "M3.5 7h9v6.5h-9zM5.5 7V5a2.5 2.5 0 0 1 5 0v2",
  members: `${ring(6, 5.3, 2.3)}M1.8 13.3a4.2 3.8 0 0 1 8.4 0M10.7 3.2a2.3 2.3 0 0 1 0 4.2M12.2 10a4 4 0 0 1 2 3.3`,
  moon: "M13.5 9.5a5.8 5.8 0 1 1-7-7 5 5 0 0 0 7 7z",
  more: `${ring(3.5, 8, 0.4)}${ring(8, 8, 0.4)}${ring(12.5, 8, 0.4)}`,
  play: "M4.5 2.8 12.8 8l-8.3 5.2z",
  plug: "M6 1.8V5M10 1.8V5M4 5h8v2.5a4 4 0 0 1-8 0zM8 11.5v2.7",
  plus: "M8 3v10M3 8h10",
  refresh: "M13.5 8a5.5 5.5 0 1 1-1.8-4.1l1.6 1.6M13.5 2.3v3.4h-3.4",
  repository: "M3 12.5v-9A1.5 1.5 0 0 1 4.5 2H13v12H4.5a1.5 1.5 0 0 1 0-3H13",
  search: `${ring(7, 7, 4.5)}M10.4 10.4 13.7 13.7`,
  settings: `M2.5 5h5M11.5 5h2M2.5 11h2M8.5 11h5${ring(9.5, 5, 1.8)}${ring(6.5, 11, 1.8)}`,
  shield: "M8 1.8 13 3.6V8c0 3-2.2 5.1-5 6.2C5.2 13.1 3 11 3 8V3.6z",
  sidebar: `${FRAME}M6 2.5v11`,
  "sign-out": "M6.5 2.5h-3a1 1 0 0 0-1 1v9a1 1 0 0 0 1 1h3M6.5 8h7M10.7 5l3 3-3 3",
  "split-down": `${FRAME}M2 8h12`,
  "split-right": `${FRAME}M8 2.5v11`,
  stop: "M4 4h8v8H4z",
  sun: `${ring(8, 8, 2.7)}M8 1.5v1.2M8 13.3v1.2M1.5 8h1.2M13.3 8h1.2M3.4 3.4l.8.8M11.8 11.8l.8.8M3.4 12.6l.8-.8M11.8 4.2l.8-.8`,
  terminal: "M3 4.5 6.5 8 3 11.5M8.5 12H13",
  trash: "M2.8 4.3h10.4M6 4.3V2.5h4v1.8M4 4.3l.6 9.2h6.8l.6-9.2",
  unzoom: "M13.5 6.5h-4v-4M9.5 6.5l4-4M2.5 9.5h4v4M6.5 9.5l-4 4",
  upload: "M8 10.7v-8M4.8 5.7 8 2.5l3.2 3.2M3 13.5h10",
  waiting: `${ring(8, 8, 6)}M6.4 5.9v4.2M9.6 5.9v4.2`,
  workspace: "M2.5 7 8 2.3 13.5 7v6.5h-11zM6.5 13.5v-4h3v4",
  zoom: "M9.5 2.5h4v4M13.5 2.5l-4 4M6.5 13.5h-4v-4M2.5 13.5l4-4",
};

export type IconName = keyof typeof PATHS;

export function Icon({ name, className }: { name: IconName; className?: string }) {
  return (
    <svg className={classes("icon", className)} viewBox="0 0 16 16" aria-hidden="true">
      <path d={PATHS[name]} />
    </svg>
  );
}
