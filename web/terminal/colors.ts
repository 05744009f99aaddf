import type { ITheme } from "@xterm/xterm";

type Colors = ITheme & { foreground: string; background: string };

const DARK: Colors = {
  background: "#14171c",
  foreground: "#d9dee7",
  cursor: "#4cc9b8",
  cursorAccent: "#14171c",
  selectionBackground: "#2c4f59",
  black: "#242932",
  red: "#f07a78",
  green: "#7fcf8f",
  yellow: "#e6bd6c",
  blue: "#76aef5",
  magenta: "#c69cf0",
  cyan: "#5cc8cf",
  white: "#c3c9d4",
  brightBlack: "#737d8c",
  brightRed: "#ff9a96",
  brightGreen: "#9fe3ab",
  brightYellow: "#f5d490",
  brightBlue: "#9cc5fb",
  brightMagenta: "#dab9fa",
  brightCyan: "#85dfe3",
  brightWhite: "#f4f6fa",
};

// Its green, yellow and cyan are for backgrounds. As text, xterm.js darkens them until they can be read.
const LIGHT: Colors = {
  background: "#ffffff",
  foreground: "#1f252d",
  cursor: "#0b7a6e",
  cursorAccent: "#ffffff",
  selectionBackground: "#bfe5e0",
  black: "#1f252d",
  red: "#c2303a",
  green: "#4cbb72",
  yellow: "#d9a520",
  blue: "#1f62cc",
  magenta: "#8a45c6",
  cyan: "#4dbccc",
  white: "#b4bbc6",
  brightBlack: "#666f7d",
  brightRed: "#d9434c",
  brightGreen: "#62cf87",
  brightYellow: "#edc04b",
  brightBlue: "#3578e0",
  brightMagenta: "#9d5bd8",
  brightCyan: "#6bd0de",
  brightWhite: "#e9ecf0",
};

export function colorsFor(isDark: boolean): Colors {
  return isDark ? DARK : LIGHT;
}

export function matchColorsFor(isDark: boolean) {
  const [match, active] = isDark ? ["#54451f", "#8f6410"] : ["#fdeeb3", "#ffc94d"];
  return {
    matchBackground: match,
    matchOverviewRuler: match,
    activeMatchBackground: active,
    activeMatchColorOverviewRuler: active,
  };
}
