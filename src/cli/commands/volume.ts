import { defineGroup } from "../command.ts";
import create from "./volume/create.ts";
import exportFiles from "./volume/export.ts";
import importFiles from "./volume/import.ts";
import ls from "./volume/ls.ts";
import rm from "./volume/rm.ts";

export default defineGroup("List, create, remove, export or import volumes", {
  ls,
  create,
  rm,
  export: exportFiles,
  import: importFiles,
});
