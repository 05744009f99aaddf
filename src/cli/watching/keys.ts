// The keys of `watch`. One never comes to mean another host, or a box could switch it just before it is pressed.
import type { NetworkEvent } from "../../api/network.ts";
import { placeThatWouldAllow } from "../denials.ts";

export const QUIT_KEYS = ["q", "\x03", "\x04"];
const KEYS = [..."123456789abcdefghijklmnoprstuvwxyz"];
const KEY_COUNT = KEYS.length;

export class AllowKeys {
  readonly #places: string[] = [];

  /** Undefined if allowing a host would not help, or the keys have run out. */
  keyFor(event: NetworkEvent): string | undefined {
    const place = placeThatWouldAllow(event);
    if (place === undefined) return undefined;
    if (!this.#places.includes(place) && this.#places.length < KEY_COUNT) this.#places.push(place);
    return KEYS[this.#places.indexOf(place)];
  }

  placeFor(key: string): string | undefined {
    return this.#places[KEYS.indexOf(key)];
  }
}
