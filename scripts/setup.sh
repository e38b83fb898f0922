# Sourced by the other scripts: moves to the project's root and activates .venv, making it if needed.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

# Installs those of the Debian packages that are missing.
apt_install() {
  local missing=() package sudo=
  if ! command -v apt-get >/dev/null; then
    echo "There is no apt-get here, so install your system's equivalents of: $*" >&2
    return
  fi
  for package in "$@"; do
    dpkg-query -W -f '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' || missing+=("$package")
  done
  [ ${#missing[@]} -gt 0 ] || return 0
  [ "$(id -u)" = 0 ] || sudo=sudo
  $sudo apt-get update -qq
  $sudo env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "${missing[@]}"
}

python_can_build() {
  "$python" - 2>/dev/null <<'PYTHON'
import ensurepip, pathlib, sys, sysconfig
sys.exit(not pathlib.Path(sysconfig.get_path("include"), "Python.h").exists())
PYTHON
}

python=${PYTHON:-python3}
command -v c++ >/dev/null || apt_install g++
apt_install libeigen3-dev nlohmann-json3-dev zlib1g-dev
if [ ! -x .venv/bin/python ]; then
  python_can_build || apt_install python3 python3-dev python3-venv
  if ! "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))'; then
    echo "wavefold needs Python 3.11 or newer; set PYTHON to one" >&2
    exit 2
  fi
  "$python" -m venv .venv
fi
source .venv/bin/activate
cores=$(getconf _NPROCESSORS_ONLN)
export CMAKE_BUILD_PARALLEL_LEVEL=$cores
