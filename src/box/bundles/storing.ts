// What makes volumes and disks.
export { provideVolumes } from "../volumes/claim.ts";
export { makeDisk } from "../volumes/disks.ts";
export { openVolumes } from "../volumes/volumes.ts";
