// Copies each container's output from the kubelet to where the stand-in node would keep it, so that one rig reads both.
import * as fs from "node:fs";
import { dirname } from "node:path";
import { pipeline } from "node:stream/promises";
import { logFile } from "../kubernetes/cluster/layout.js";

export function collectLogs(api, folder) {
  const begun = new Set();
  return api.follow("/api/v1/pods", ({ metadata, status }) => {
    for (const { name, containerID } of [status.initContainerStatuses, status.containerStatuses]
      .flat()
      .filter(Boolean)) {
      if (!containerID || begun.has(containerID)) continue;
      begun.add(containerID);
      const file = logFile(folder, metadata, name);
      fs.mkdirSync(dirname(file), { recursive: true });
      api
        .stream(`/api/v1/namespaces/${metadata.namespace}/pods/${metadata.name}/log?follow=true&container=${name}`)
        .then((log) => pipeline(log, fs.createWriteStream(file, { flags: "a" })))
        .catch(() => {}); // its Pod may have gone
    }
  });
}
