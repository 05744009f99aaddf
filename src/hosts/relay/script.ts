// What is said to `sh` on a host. It needs only POSIX tools and `head -c`, as BusyBox has them.
import { shellWord } from "../../support/text.ts";

export interface RelayAddress {
  /** It tells this relay from those of other gateways and hosts that share a home folder. */
  name: string;
  /** Null until the first link has chosen one. After that it never moves, or its shells would seem to have gone. */
  folder: string | null;
}

/**
 * Each of its lines of output starts with `marker`, since a login may print anything first. After "need PLATFORM" it
 * takes a line with a size, and that many bytes. After "ready PLATFORM FOLDER" it is the bridge.
 *
 * It is one command, so that sh has read all of it before any of the upload is sent.
 */
export function bootstrapScript(marker: string, { name, folder }: RelayAddress, release: string): string {
  const candidates = folder
    ? shellWord(folder)
    : '"$HOME/.holdfast" "/var/tmp/holdfast-$(id -u)" "/tmp/holdfast-$(id -u)"';
  return `{
say() { printf '\\n%s %s\\n' ${marker} "$*"; }
hf_platform=$(uname -sm)
hf_program=keeper-\${hf_platform#* }-${release}
is_ours() { [ -d "$1" ] && [ -O "$1" ] && { [ ! -h "$1" ] || [ "\${1%/*}" = "$HOME" ]; }; }
prepare() {
  mkdir -m 700 "$1" 2>/dev/null
  is_ours "$1" && chmod 700 "$1" && (: >"$1/new.$$") 2>/dev/null && chmod 700 "$1/new.$$" || return
  [ -x "$1/new.$$" ] || { rm -f "$1/new.$$"; return 1; }
}
install() {
  say need "$hf_platform"
  read -r hf_size && head -c "$hf_size" >"$1/new.$$" && [ $(wc -c <"$1/new.$$") -eq "$hf_size" ] &&
    mv -f "$1/new.$$" "$1/$hf_program" || { rm -f "$1/new.$$"; say failed upload "$1"; exit; }
  find "$1/" -type f '(' -name 'keeper-*' -o -name 'new.*' ')' -mtime +30 -exec rm -f '{}' + 2>/dev/null
}
for hf_folder in ${candidates}; do
  if ! { is_ours "$hf_folder" && [ -x "$hf_folder/$hf_program" ]; }; then
    prepare "$hf_folder" || continue
    install "$hf_folder"
  fi
  if [ -S "$SSH_AUTH_SOCK" ] && ln -sf "$SSH_AUTH_SOCK" "$hf_folder/${name}.agent"; then
    SSH_AUTH_SOCK=$hf_folder/${name}.agent
  fi
  say ready "$hf_platform" "$hf_folder"
  exec "$hf_folder/$hf_program" relay "$hf_folder" ${name}
done
say failed folder ${folder ? shellWord(folder) : '"$HOME/.holdfast"'}
exit
}
`;
}
