// What `holdfast serve` runs.
export { serve } from "../../gateway/serve.ts";
