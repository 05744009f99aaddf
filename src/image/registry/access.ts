// All that the registry client needs of the machine that it runs on. It opens no socket and reads no setting itself.
import type { Socket } from "node:net";

export type Credentials = { username: string; password: string } | { identityToken: string } | { bearer: string };

/** A `registry` is as `RegistryName` has it, such as "docker.io" or "localhost:5000". */
export interface RegistryAccess {
  /** Asked before a transfer begins. It rejects to refuse that. */
  admit?(registry: string, direction: "pull" | "push"): Promise<void>;
  /**
   * A connection to the URL's server. For https it is past its handshake, with the certificate checked. The code of a
   * failure is "unavailable" if nothing was reached, "protocol" if what answered does not speak TLS, and any other
   * (as for a bad certificate) if it is final.
   */
  connect(url: URL, signal: AbortSignal): Promise<Socket>;
  /** Whether this URL's server may be spoken to without TLS. */
  allowsPlainHttp(url: URL): boolean;
  credentials(registry: string, signal?: AbortSignal): Promise<Credentials | null>;
  /** Asked in order, before the registry itself. */
  mirrors(registry: string): URL[];
}
