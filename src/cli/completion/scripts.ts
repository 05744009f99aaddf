// What each shell is given. A script knows nothing of the commands, so one that was saved stays right over upgrades.
// It sends the line up to the cursor on stdin, where `ps` does not show it. The answer's first line is "words", "files"
// or "folders". Each other line is a word, and may have a tab and a description.

const BASH = `_holdfast() {
  local kind word
  COMPREPLY=()
  {
    read -r kind
    while IFS=$'\\t' read -r word _; do COMPREPLY+=("$word"); done
  } < <(printf %s "\${COMP_LINE:0:COMP_POINT}" | "\${1/#\\~/$HOME}" completion bash --answer 2>/dev/null)
  case $kind in
    files) compopt -o default ;;
    folders) compopt -o dirnames ;;
  esac
}
complete -F _holdfast holdfast
`;

const ZSH = `#compdef holdfast
_holdfast() {
  local -a lines found
  lines=("\${(@f)$(print -rn -- "\${words[1,CURRENT-1]} $PREFIX" | \${(Q)~words[1]} completion zsh --answer 2>/dev/null)}")
  found=("\${(@)\${(@)lines[2,-1]//:/\\\\:}/$'\\t'/:}")
  case $lines[1] in
    files) compset -P '--*='; _files ;;
    folders) compset -P '--*='; _files -/ ;;
    *) _describe holdfast found ;;
  esac
}
if [[ $funcstack[1] == _holdfast ]]; then _holdfast; else compdef _holdfast holdfast; fi
`;

const FISH = `function __holdfast_complete
    set -l program (commandline -opc)[1]
    set -l lines (printf %s (commandline -pc | string collect) | $program completion fish --answer 2>/dev/null)
    switch "$lines[1]"
        case files
            __fish_complete_path (commandline -ct)
        case folders
            __fish_complete_directories (commandline -ct)
        case words
            string join \\n -- $lines[2..]
    end
end
complete -c holdfast -f -a '(__holdfast_complete)'
`;

export const SCRIPTS: Record<string, string> = { bash: BASH, zsh: ZSH, fish: FISH };
