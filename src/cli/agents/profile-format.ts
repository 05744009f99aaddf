// Reads an agent's profile.

import { combined } from "../../box/additions.ts";
import { MAX_PORT } from "../../policy/read/place.ts";
import { choice, exactText, integer, record, type Shape, text } from "../../policy/read/shape.ts";
import { invalid } from "../../support/failures.ts";
import { quoted } from "../../support/text.ts";
import {
  checkedBy,
  checkRelative,
  checkVariable,
  host,
  mapOf,
  readYamlFile,
  secrets,
  some,
  variables,
  version,
  word,
} from "../yaml-file.ts";
import { BUILT_IN_AGENTS } from "./built-in.ts";
import type { Profile } from "./profile.ts";
import { filled, NO_FACTS } from "./template.ts";

function templated<T>(shape: Shape<T>): Shape<T> {
  const check = checkedBy((template) => filled(template, NO_FACTS));
  return {
    read(value, at, format) {
      const read = shape.read(value, at, format);
      for (const each of typeof read === "object" && read ? Object.values(read) : []) check.read(each, at, format);
      return read;
    },
  };
}

function checkAbsolute(path: string): void {
  if (!/^~?\//.test(path)) throw invalid(`${quoted(path)} must start with "/" or "~/".`);
}

const PROFILE = record(
  {
    version,
    extends: choice([...BUILT_IN_AGENTS.keys()]),
    program: text,
    folders: some(checkedBy(checkAbsolute)),
    args: templated(some(word)),
    hosts: some(host),
    quiet_hosts: some(host),
    secrets,
    url_variable: checkedBy(checkVariable),
    env: templated(variables),
    pass_env: some(checkedBy(checkVariable)),
    files: templated(mapOf(checkAbsolute, exactText)),
    shared: some(checkedBy((path) => checkRelative(path, "your home"))),
    setup: exactText,
    login_ports: some(integer(1024, MAX_PORT)),
  },
  { required: { version: "1" } },
);

export function readProfile(path: string, content: Uint8Array): Profile {
  return readYamlFile(path, content, PROFILE, ({ version: _, extends: base, ...written }, root) => {
    const { program = "", ...rest } = combined<Partial<Profile>>(BUILT_IN_AGENTS.get(base ?? "") ?? {}, written);
    if (!program && root.isWhole) root.reject('The profile lacks "program". Add it, as in "program: aider".');
    return { ...rest, program };
  });
}
