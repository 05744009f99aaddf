// The library's names are in camelCase, and the gateway's API's in snake_case. Only an object's own keys are changed:
// what lies within may be a user's.

type Snake<Name> = Name extends `${infer First}${infer Rest}`
  ? `${First extends Lowercase<First> ? First : `_${Lowercase<First>}`}${Snake<Rest>}`
  : Name;
type Camel<Name> = Name extends `${infer Head}_${infer Rest}` ? `${Head}${Capitalize<Camel<Rest>>}` : Name;

function renamed(fields: object, rename: (name: string) => string): unknown {
  return Object.fromEntries(Object.entries(fields).map(([name, value]) => [rename(name), value]));
}

export function snakeKeys<T extends object>(fields: T) {
  const rename = (name: string) => name.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`);
  return renamed(fields, rename) as { [Name in keyof T as Snake<Name>]: T[Name] };
}

export function camelKeys<T extends object>(fields: T) {
  const rename = (name: string) => name.replace(/_(.)/g, (_, letter: string) => letter.toUpperCase());
  return renamed(fields, rename) as { [Name in keyof T as Camel<Name>]: T[Name] };
}
