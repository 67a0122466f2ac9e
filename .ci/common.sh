# Sourced by each check. It leaves the shell in the checkout's top folder.
# shellcheck shell=bash
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
cd "$root"
# shellcheck source=cmake/setup.sh
source cmake/setup.sh

# With these, a checkout in another folder finds the same objects in the cache.
export CCACHE_BASEDIR=$root CCACHE_NOHASHDIR=1

# files_matching REGEX [FILE...]: those of the given files, or else of the whole project, one a line.
files_matching() {
  local pattern=$1 file
  shift
  if (($#)); then printf '%s\n' "$@"; else git ls-files --cached --others --exclude-standard; fi |
    while read -r file; do
      if [[ -e $file && $file =~ $pattern ]]; then echo "$file"; fi
    done
}
