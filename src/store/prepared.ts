// For the few queries that every call makes. Building one takes longer than SQLite does to answer it.
import type { Compilable, CompiledQuery } from "kysely";
import type { Queries } from "./tables.ts";

/**
 * `build` is called once for each kind of database. Its query's only parameters must be those texts, in their order.
 */
export function prepared<Texts extends string[], Row>(
  build: (queries: Queries, ...texts: Texts) => Compilable<Row>,
): (queries: Queries, ...texts: Texts) => Promise<Row | undefined> {
  const built = new WeakMap<object, CompiledQuery<Row>>();
  return async (queries, ...parameters) => {
    const { adapter } = queries.getExecutor();
    const query = built.get(adapter) ?? build(queries, ...parameters).compile();
    built.set(adapter, query);
    return (await queries.executeQuery<Row>({ ...query, parameters })).rows[0];
  };
}
