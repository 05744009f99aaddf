// The node's images, built by buildah with no engine and no registry.
import { execFileSync } from "node:child_process";
import * as fs from "node:fs";
import { dirname, join } from "node:path";
import { hashOf } from "../../../scripts/bundle.cjs";
import { ROOT, run } from "../../../scripts/project.js";
import { cached } from "./cache.js";
import { provideBaseRoot } from "./debian.js";

export const HOLDFAST_IMAGE = { repository: "localhost/holdfast", tag: "test" };
/** It has nothing else, not even /etc/passwd. It is the Pods' pause image too. */
const BUSYBOX_IMAGE = "localhost/busybox:test";

const BASE_IMAGE = "localhost/node:test";
const BASE_RECIPE = `FROM scratch
ADD base.tar /
COPY node /usr/local/bin/node
COPY npm /usr/local/lib/node_modules/npm
RUN ln -s ../lib/node_modules/npm/bin/npm-cli.js /usr/local/bin/npm
`;
const BUSYBOX_RECIPE = `FROM scratch
COPY busybox /bin/busybox
RUN ["/bin/busybox", "--install", "-s", "/bin"]
CMD ["sleep", "inf"]
`;

const outputOf = (program, ...words) => execFileSync(program, words, { encoding: "utf8" }).trim();
const pathOf = (program) => fs.realpathSync(outputOf("sh", "-c", 'command -v "$0"', program));

/** Its storage is in `scratch`, and its mounts are in a namespace of its own. */
function buildahIn(scratch) {
  const storage = ["--storage-driver=vfs", `--root=${scratch}/storage`, `--runroot=${scratch}/run`];
  const buildah = (...words) => run("unshare", ["--mount", "buildah", ...storage, ...words]);
  const build = (image, ...words) => buildah("build", "--isolation=chroot", "--pull-never", `--tag=${image}`, ...words);
  return {
    build,
    /** `files` has the source of each name that the recipe copies. */
    buildFrom(image, recipe, files) {
      const context = fs.mkdtempSync(join(scratch, "context-"));
      for (const [name, source] of Object.entries(files)) fs.cpSync(source, join(context, name), { recursive: true });
      fs.writeFileSync(join(context, "Dockerfile"), recipe);
      build(image, context);
    },
    save: (image, path) => buildah("push", "--quiet", image, `docker-archive:${path}:${image}`),
  };
}

/** Flags that lend the build this machine's npm registry and the authorities that it trusts. */
function lendRegistry(scratch) {
  const authorities = process.env.NODE_EXTRA_CA_CERTS;
  const settings = [`registry=${outputOf("npm", "config", "get", "registry")}`, authorities && "cafile=/run/ca.pem"];
  fs.writeFileSync(join(scratch, "npmrc"), settings.filter(Boolean).join("\n"));
  const mounts = [`${scratch}/npmrc:/root/.npmrc`, authorities && `${authorities}:/run/ca.pem`];
  return mounts.filter(Boolean).map((mount) => `--volume=${mount}:ro`);
}

/** deploy/Dockerfile as it is, on a base that stands in for Node's own image. */
export function provideHoldfastImage() {
  const base = { "base.tar": provideBaseRoot(), node: pathOf("node"), npm: dirname(dirname(pathOf("npm"))) };
  const files = ["deploy/Dockerfile", ".dockerignore", "package.json", "package-lock.json"];
  const sources = [
    hashOf("entry", "keeper", "scripts", "src", "web"),
    ...files.map((name) => fs.readFileSync(join(ROOT, name), "utf8")),
  ];
  return cached("holdfast-image.tar", [BASE_RECIPE, process.version, sources], (path, scratch) => {
    const { build, buildFrom, save } = buildahIn(scratch);
    const image = `${HOLDFAST_IMAGE.repository}:${HOLDFAST_IMAGE.tag}`;
    buildFrom(BASE_IMAGE, BASE_RECIPE, base);
    build(image, "--file=deploy/Dockerfile", `--build-arg=BASE_IMAGE=${BASE_IMAGE}`, ...lendRegistry(scratch), ".");
    save(image, path);
  });
}

export function provideBusyboxImage() {
  return cached("busybox-image.tar", BUSYBOX_RECIPE, (path, scratch) => {
    const { buildFrom, save } = buildahIn(scratch);
    buildFrom(BUSYBOX_IMAGE, BUSYBOX_RECIPE, { busybox: pathOf("busybox") });
    save(BUSYBOX_IMAGE, path);
  });
}
