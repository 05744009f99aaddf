// An org's images and volumes.
import { z } from "zod";
import { count, nothing, pairs, size, text, time, words } from "./fields.ts";
import { operation } from "./operation.ts";
import { AT_SANDBOX, SANDBOX } from "./sandboxes.ts";

const IMAGE = { image: text(8192) };
const VOLUME = { volume: text(128) };

const image = z.object({
  name: z.string().nullable(),
  digest: z.string(),
  size: count,
  layers: count,
  platform: z.string(),
  created_at: time.nullable(),
});
const volume = z.object({ name: z.string(), size: count.nullable(), used_by: words, created_at: time });

export const CONTENTS = {
  "images.list": operation("GET /orgs/{org}/images", {
    summary: "List images. Only admins are shown those that have no name",
    role: "viewer",
    input: {},
    output: z.object({ items: z.array(image) }),
  }),
  "images.get": operation("GET /orgs/{org}/images/{image}", {
    summary: "Show an image",
    role: "viewer",
    input: IMAGE,
    output: image,
  }),
  "images.pull": operation("POST /orgs/{org}/images/{image}/pull", {
    summary: "Fetch an image. Only a platform admin's pull has the operator's credentials, network and files",
    role: "member",
    repeatable: true,
    input: IMAGE,
    output: image,
  }),
  "images.tag": operation("POST /orgs/{org}/images/{image}/tags", {
    summary: "Give an image another name",
    role: "member",
    repeatable: true,
    input: { ...IMAGE, name: IMAGE.image },
    output: image,
  }),
  "images.push": operation("POST /orgs/{org}/images/{image}/push", {
    summary: "Send an image to a registry",
    role: "member",
    repeatable: true,
    input: { ...IMAGE, to: IMAGE.image.optional() },
    output: z.object({ digest: z.string() }),
  }),
  "images.remove": operation("DELETE /orgs/{org}/images/{image}", {
    summary: "Remove an image's name, and with its last the image",
    role: "member",
    input: { ...IMAGE, force: z.boolean().default(false) },
    output: nothing,
  }),
  "images.prune": operation("DELETE /orgs/{org}/images", {
    summary: "Delete what no name and no box needs",
    role: "admin",
    input: { all: z.boolean().default(false) },
    output: z.object({ images: z.array(image), freed_bytes: count }),
  }),
  "images.snapshot": operation(`POST ${AT_SANDBOX}/snapshots`, {
    summary: "Save a sandbox's files as an image. The whole org can use one that has a name",
    role: "member",
    input: {
      ...SANDBOX,
      name: IMAGE.image.optional(),
      cmd: words.optional(),
      entrypoint: words.optional(),
      env: pairs.optional(),
    },
    output: image,
  }),
  "volumes.list": operation("GET /orgs/{org}/volumes", {
    summary: "List volumes",
    role: "viewer",
    input: {},
    output: z.object({ items: z.array(volume) }),
  }),
  "volumes.get": operation("GET /orgs/{org}/volumes/{volume}", {
    summary: "Show a volume",
    role: "viewer",
    input: VOLUME,
    output: volume,
  }),
  "volumes.create": operation("PUT /orgs/{org}/volumes/{volume}", {
    summary: "Make a volume, unless it is there. The whole org can use it",
    role: "member",
    input: { ...VOLUME, size: size.optional() },
    output: volume,
  }),
  "volumes.remove": operation("DELETE /orgs/{org}/volumes/{volume}", {
    summary: "Delete a volume that no box mounts",
    role: "member",
    input: VOLUME,
    output: nothing,
  }),
  "volumes.export": operation("GET /orgs/{org}/volumes/{volume}/archive", {
    summary: "Read a volume's files, as a tar archive",
    role: "member",
    stream: "response",
    input: VOLUME,
    output: nothing,
  }),
  "volumes.import": operation("POST /orgs/{org}/volumes/{volume}/archive", {
    summary: "Fill a new or empty volume from a tar archive",
    role: "member",
    stream: "request",
    input: { ...VOLUME, size: size.optional() },
    output: volume,
  }),
};
