// The door: the container of a box's Pod that ends TLS, and alone has a key. It is stunnel, and knows nothing of what it
// carries.
import { type Authority, issue } from "../../../egress/tls/authority.ts";
import type { PodAddress } from "../../driver.ts";
import { certifiedName, Port } from "./names.ts";

export const DOOR_USER = 65532;
export const IMAGES_KEEPER = "/usr/local/bin/holdfast-keeper";
/** The box's container has only the folder `in` of this. */
export const DOOR_FOLDER = "/door";
export const TLS_FOLDER = "/tls";

// As long as stunnel's clock allows: 23 days. A connection may rest for that, with one of its halves ended or not.
const IDLE_SECONDS = 2_000_000;
// Each of the box's connections takes two, and some runtimes leave 1,024.
const DESCRIPTORS = 65_536;

/**
 * Nothing of the box runs until a client has come through the door. So by then the keeper's files are out of its reach,
 * and it can neither answer in the keeper's place nor change what the door tells of it.
 */
export function doorScript(route: string): string {
  return `set -e
ulimit -n ${DESCRIPTORS} 2> /dev/null || ulimit -n $(ulimit -Hn)
until [ -S ${DOOR_FOLDER}/in/socket ]; do sleep 0.05; done
mv ${DOOR_FOLDER}/in/* ${DOOR_FOLDER}/own
case $POD_IP in *:*) any=::;; *) any=0.0.0.0;; esac
while :; do stunnel -fd 0 <<END || sleep 1; done
foreground = yes
syslog = no
debug = err
cert = ${TLS_FOLDER}/tls.crt
key = ${TLS_FOLDER}/tls.key
CAfile = ${TLS_FOLDER}/ca.crt
verifyChain = yes
checkHost = ${certifiedName(route, "client")}
sslVersionMin = TLSv1.3
socket = l:TCP_NODELAY=1
socket = l:SO_KEEPALIVE=1
socket = l:TCP_KEEPIDLE=30
socket = l:TCP_KEEPINTVL=5
TIMEOUTbusy = 20
TIMEOUTidle = ${IDLE_SECONDS}
TIMEOUTclose = ${IDLE_SECONDS}
[keeper]
accept = $any:${Port.keeper}
connect = ${DOOR_FOLDER}/own/socket
[errands]
accept = $any:${Port.errands}
exec = ${IMAGES_KEEPER}
execArgs = holdfast-keeper errand ${DOOR_FOLDER}/own
[canary]
accept = $any:${Port.canary}
exec = /bin/true
END
`;
}

/** A Secret's files. A Pod cannot be given new ones, so they last, and are of no use once it has gone. */
export function doorFiles(authority: Authority, route: string): Record<string, string> {
  const { cert, key } = issue(authority, certifiedName(route, "door"), { isLasting: true });
  return { "tls.crt": cert, "tls.key": key, "ca.crt": authority.certificate };
}

export function addressOfDoor(authority: Authority, host: string, route: string): PodAddress {
  const own = issue(authority, certifiedName(route, "client"), { isClient: true, isLasting: true });
  return { driver: "kubernetes", host, route, ca: authority.certificate, ...own };
}
