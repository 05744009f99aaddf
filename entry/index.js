import load from "./load.cjs";

export const { HoldfastError, Runtime } = load("library");
