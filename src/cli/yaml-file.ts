// What holdfast.yaml and an agent's profile have in common. They are read as a policy is.
import { HoldfastError } from "../api/errors.ts";
import { readDocument } from "../policy/read/document.ts";
import { describeFinding, Report, type Spot } from "../policy/read/findings.ts";
import { parsePlace } from "../policy/read/place.ts";
import { type Items, label, list, named, type Shape, valuesOf } from "../policy/read/shape.ts";
import { parseYaml } from "../policy/read/yaml.ts";
import { invalid } from "../support/failures.ts";
import { quoted } from "../support/text.ts";

/** Throws all that is wrong with the file, by line. */
export function readYamlFile<Written, Model>(
  path: string,
  content: Uint8Array,
  shape: Shape<Written>,
  interpret: (written: Written, root: Spot) => Model,
): Model {
  const report = new Report();
  const { model, findings } = readDocument(
    parseYaml(content, report),
    { root: shape, lenient: false },
    interpret,
    report,
  );
  if (model === null) throw invalid(findings.map((finding) => describeFinding(path, finding)).join("\n"));
  return model;
}

export const version: Shape<1> = {
  read: (value, at) =>
    String(value) === "1" ? 1 : at.reject('This release reads "version: 1". For a later one, upgrade Holdfast.'),
};

/** Text, as it was written even if YAML takes it for a number or a flag. */
export const word: Shape<string> = {
  read: (value, at, format) => (typeof value === "string" ? value : label.read(at.spelling ?? value, at, format)),
};

/** Text that a flag's own parser takes. */
export function checkedBy(parse: (text: string) => unknown): Shape<string> {
  return {
    read(value, at, format) {
      const written = word.read(value, at, format)?.trim();
      try {
        if (written !== undefined) parse(written);
        return written;
      } catch (error) {
        if (error instanceof HoldfastError) return at.reject(error.message);
        throw error;
      }
    },
  };
}

/** A list, or its one item alone. */
export function some<T>(shape: Shape<T>): Shape<T[]> {
  const items = list(shape);
  return {
    read: (value, at, format) => valuesOf(items.read(typeof value === "object" ? value : [value], at, format)),
  };
}

export function mapOf<T>(checkKey: (key: string) => unknown, shape: Shape<T>): Shape<Record<string, T>> {
  const [pairs, key] = [named(shape), checkedBy(checkKey)];
  return {
    read(value, at, format) {
      const items: Items<[string, T]> = pairs.read(value, at, format) ?? [];
      return Object.fromEntries(valuesOf(items.filter(([[name], spot]) => key.read(name, spot, format) !== undefined)));
    },
  };
}

export function checkVariable(name: string): void {
  if (!/^[A-Za-z_]\w*$/.test(name)) throw invalid("A variable's name has only letters, digits and _, as in API_KEY.");
}

export const host: Shape<string> = checkedBy((text) => parsePlace(text, "A list of hosts"));

const secretHosts: Shape<string[]> = {
  read(value, at, format) {
    // Whoever wrote the value here must not see it in a message.
    const isHost = (item: unknown) => typeof item === "string" && item.includes(".");
    if ([value].flat().every(isHost) && String(value) !== "") return some(host).read(value, at, format);
    return at.reject(
      `${at.subject} takes the hosts that may be sent it, as in [api.example.com]. Its value comes from your environment.`,
    );
  },
};

export const secrets: Shape<Record<string, string[]>> = mapOf(checkVariable, secretHosts);

export const variables: Shape<Record<string, string>> = mapOf(checkVariable, word);

export function checkRelative(path: string, start: string): void {
  if (/^[/~]|(^|\/)\.\.(\/|$)/.test(path))
    throw invalid(`${quoted(path)} must be a path within ${start}, and start there.`);
}
