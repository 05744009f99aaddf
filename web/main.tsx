import "./support/csp.ts";
import { createRoot } from "react-dom/client";
import { Empty } from "./ui/kit.ts";

createRoot(document.getElementById("root") as HTMLElement).render(<Empty icon="anchor" title="Holdfast" />);
