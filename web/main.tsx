import "./support/csp.ts";
import "./ui/kit.ts";
import { createRoot } from "react-dom/client";
import { takeCode } from "./api/session.ts";
import { App } from "./shell/app.tsx";
import { Boundary } from "./shell/boundary.tsx";
import { Toasts } from "./ui/kit.ts";

createRoot(document.getElementById("root") as HTMLElement).render(
  <Boundary>
    <App code={takeCode()} />
    <Toasts />
  </Boundary>,
);
