# The one image: gateway, supervisor, a Pod's keeper and door, and the default root for sandboxes.
# From the repository's root: docker build -f deploy/Dockerfile -t holdfast .

# A Debian with Node and npm. Both stages use it, since V8's compiled forms suit only the Node that made them.
ARG BASE_IMAGE=docker.io/library/node:20-bookworm-slim

FROM ${BASE_IMAGE} AS build
RUN apt-get update \
 && apt-get install --yes --no-install-recommends gcc musl-tools
WORKDIR /source
COPY package.json package-lock.json ./
RUN npm ci --omit=dev --ignore-scripts --no-audit --no-fund
COPY . .
# The bundles hold every dependency but libsql, which is native. A static keeper runs in any user's image.
RUN CC=musl-gcc npm run prepare \
 && mkdir /package \
 && cp -r --parents LICENSE package.json dist entry scripts/bundle.cjs \
      node_modules/libsql node_modules/@libsql/*-gnu node_modules/@neon-rs/load /package \
 && chmod -R a+rX /package

FROM ${BASE_IMAGE}
# Without the standalone sysusers, stunnel would bring all of systemd.
RUN apt-get update \
 && apt-get install --yes --no-install-recommends \
      ca-certificates curl git openssh-client stunnel4 systemd-standalone-sysusers \
 && apt-get clean \
 && rm -rf /var/lib/apt/lists/* \
 && groupadd --gid 65532 holdfast \
 && useradd --uid 65532 --gid 65532 --no-log-init --home-dir /var/lib/holdfast holdfast \
 && install -d -m 700 -o holdfast -g holdfast /var/lib/holdfast
COPY --from=build /package /usr/local/lib/holdfast
# A box works in /root, and a command of another user has to be able to start there.
RUN chmod 755 /root \
 && ln -s /usr/local/lib/holdfast/entry/holdfast.cjs /usr/local/bin/holdfast \
 && install /usr/local/lib/holdfast/dist/keeper/keeper-* /usr/local/bin/holdfast-keeper

# A number, so that a kubelet can tell that it is not root.
USER 65532:65532
ENTRYPOINT ["holdfast"]
CMD ["--help"]
