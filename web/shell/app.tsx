// Finds out who is here, and shows them the workbench or the way in.
import "./shell.css";
import { useEffect, useState } from "react";
import { asFailure } from "../api/client.ts";
import { isRefused, proof } from "../api/credentials.ts";
import { loadSession, session, signIn } from "../api/session.ts";
import { useStore } from "../support/store.ts";
import { ErrorState, Loading, toast } from "../ui/kit.ts";
import { Frame } from "./frame.tsx";
import { Invitation, SignIn } from "./sign-in.tsx";

const RETRY_MS = 2000;
const SESSION_OVER = "Your session has ended. Your terminals are still running.";

type Arrival = { invite?: string; reason?: string | undefined; outage?: Error };

/** Resolves to the reason if the gateway turns the person away, and rejects if it cannot say. */
async function refusalOf(work: Promise<void>): Promise<string | undefined> {
  try {
    return void (await work);
  } catch (error) {
    const { code, message } = asFailure(error);
    if (/^(unavailable|rate_limited|internal)$/.test(code)) throw error;
    return message;
  }
}

async function arrive(code: string): Promise<Arrival> {
  if (code.startsWith("hfi_")) return { invite: code };
  try {
    const linkRefusal = code.startsWith("hfs_") ? await refusalOf(signIn({ code })) : undefined;
    const isOver = !session.get() && proof() && (await refusalOf(loadSession()));
    if (linkRefusal && session.get())
      toast("That link no longer works, but you were signed in already.", { tone: "warn" });
    return { reason: linkRefusal ?? (isOver ? SESSION_OVER : undefined) };
  } catch (error) {
    return { outage: asFailure(error) };
  }
}

export function App({ code }: { code: string }) {
  const [arrival, setArrival] = useState<Arrival>();
  const [signedIn, refused] = [useStore(session), useStore(isRefused)];

  useEffect(() => {
    void arrive(code).then(setArrival);
    // A link that is pasted into this tab differs only after the "#", so nothing is loaded for it.
    const onHashChange = () => location.hash && location.reload();
    addEventListener("hashchange", onHashChange);
    return () => removeEventListener("hashchange", onHashChange);
  }, [code]);

  useEffect(() => {
    const timer = arrival?.outage && setTimeout(() => arrive(code).then(setArrival), RETRY_MS);
    return () => clearTimeout(timer);
  }, [arrival, code]);

  if (!arrival) return <Loading />;
  if (arrival.invite) return <Invitation code={arrival.invite} onDone={() => arrive("").then(setArrival)} />;
  if (signedIn && !refused) return <Frame me={signedIn.me} />;
  if (arrival.outage) return <ErrorState title="Waiting for the gateway" error={arrival.outage} />;
  return <SignIn reason={signedIn ? SESSION_OVER : arrival.reason} />;
}
