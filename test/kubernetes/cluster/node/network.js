// Keeps the node's rules in step with its Pods, and with the cluster's Services and NetworkPolicies.
import { NODE_ADDRESS, podAddress, SERVICE_RANGE } from "../addresses.js";
import { policyRules } from "../policy-rules.js";
import { outputOf } from "../programs.js";
import { coalesce } from "./coalesce.js";
import { serviceRules } from "./service-rules.js";

export class Network {
  /** By "NAMESPACE/NAME". */
  services;
  #namespaces;
  #policies;
  #apiServer;
  /** By UID, as the node knows them, which is sooner than the API does. */
  #pods = new Map();
  #addressesGiven = 0;
  #loaded = "";

  static async open(api, apiUrl) {
    const network = new Network();
    network.#apiServer = new URL(apiUrl).host;
    // An address has to have a route before it can be translated.
    await outputOf(["ip", "route", "add", SERVICE_RANGE, "dev", "lo", "src", NODE_ADDRESS]);
    const paths = ["/api/v1/services", "/api/v1/namespaces", "/apis/networking.k8s.io/v1/networkpolicies"];
    const followed = paths.map((path) => api.follow(path, () => network.services && network.#load()));
    [network.services, network.#namespaces, network.#policies] = await Promise.all(followed);
    await network.#load();
    return network;
  }

  newAddress() {
    return podAddress(++this.#addressesGiven);
  }

  /** Resolves once the rules for this state of the Pod are in force. */
  put(pod) {
    this.#pods.set(pod.metadata.uid, pod);
    return this.#load();
  }

  drop(pod) {
    this.#pods.delete(pod.metadata.uid);
    return this.#load();
  }

  #load = coalesce(async () => {
    const all = [this.#pods, this.services, this.#namespaces, this.#policies];
    const [pods, services, namespaces, policies] = all.map((objects) => [...objects.values()]);
    const input = policyRules({ policies, namespaces, pods }) + serviceRules(services, pods, this.#apiServer);
    if (input === this.#loaded) return;
    await outputOf(["nft", "-f", "-"], { input });
    this.#loaded = input;
  });
}
