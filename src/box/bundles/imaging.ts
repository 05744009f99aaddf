// What pulls, unpacks, pushes and deletes images, and makes them of boxes.
export { LocalImages } from "../images/local.ts";
export { snapshot, withForkImage } from "../images/snapshot.ts";
export { copyLayers, makeStack } from "../images/store.ts";
