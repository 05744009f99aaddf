import { describe } from "vitest";
import { execCases } from "./exec.ts";
import { filesCases } from "./files.ts";
import { generationCases } from "./generations.ts";
import { outputCases } from "./output.ts";
import { ownershipCases } from "./ownership.ts";
import { pauseCases } from "./pause.ts";
import { casesFor, type Target } from "./target.ts";

/** What every box does, wherever it runs. */
export function boxContract(target: Target) {
  const it = casesFor(target);
  describe("the main command and its output", () => outputCases(it));
  describe("generations and handles", () => generationCases(it));
  describe("owners and other clients", () => ownershipCases(it));
  describe("exec", () => execCases(it));
  describe("files", () => filesCases(it));
  describe("pause and stats", () => pauseCases(it));
}
