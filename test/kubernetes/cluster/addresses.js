// The cluster's addresses. The node's two are on loopback: see test/network/support/enter.sh.
export const NODE_NAME = "stand-in";
export const NODE_ADDRESS = "10.1.0.5";
/** To a policy, a server on this one is on the internet. */
export const PUBLIC_ADDRESS = "192.31.196.1";

export const POD_RANGE = "10.244.0.0/16";
export const SERVICE_RANGE = "10.96.0.0/16";
export const API_SERVICE_ADDRESS = "10.96.0.1";

/** The address of the Pod with this serial number, from 1. None is used twice. */
export function podAddress(serial) {
  return `10.244.${serial >> 8}.${serial & 255}`;
}
