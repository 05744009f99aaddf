import { describe } from "vitest";
import { execCases } from "./exec.ts";
import { filesCases } from "./files.ts";
import { generationCases } from "./generations.ts";
import { outputCases } from "./output.ts";
import { ownershipCases } from "./ownership.ts";
import { pauseCases } from "./pause.ts";
import { casesFor, type Target } from "./target.ts";

/** What every box does, wherever it runs. A slow site gives each half a file, so that they run side by side. */
export function boxContract(target: Target) {
  lifeContract(target);
  callsContract(target);
}

export function lifeContract(target: Target) {
  const it = casesFor(target);
  describe("the main command and its output", () => outputCases(it));
  describe("generations and handles", () => generationCases(it));
  describe("owners and other clients", () => ownershipCases(it));
}

export function callsContract(target: Target) {
  const it = casesFor(target);
  describe("exec", () => execCases(it));
  describe("files", () => filesCases(it));
  describe("pause and stats", () => pauseCases(it));
}
