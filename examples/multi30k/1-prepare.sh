#!/usr/bin/env bash
# Download Multi30k, or with --from DIRECTORY read it from there, and prepare it.
set -euo pipefail
# shellcheck source-path=SCRIPTDIR
source "$(dirname -- "${BASH_SOURCE[0]}")/../common.sh"

"$root/data_prep/multi30k.sh" "$work/data" "${@:2}"
