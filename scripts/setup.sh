# shellcheck shell=bash
# What the scripts share: installing what is missing, and building. It is sourced, and moves to the project's root.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

build_packages=(g++ cmake ninja-build ccache pkg-config libeigen3-dev libboost-dev libhwy-dev libcli11-dev
  libfmt-dev libtomlplusplus-dev nlohmann-json3-dev libxxhash-dev libbenchmark-dev libminizip-dev zlib1g-dev
  libcsv-dev libdnnl-dev)
test_packages=(libgtest-dev libgmock-dev librapidcheck-dev libmpfr-dev libboost-context-dev python3-venv)
# Ubuntu's package is only a stub for a snap. There the tests take any Chrome that is installed.
grep -qsx 'ID=ubuntu' /etc/os-release || test_packages+=(chromium)
# Only CI installs these unasked, since they bring system services with them.
# shellcheck disable=SC2034
slurm_packages=(slurmctld slurmd slurm-client munge)
# Some tests look for faults that ONNX Runtime 1.24 has.
test_modules=(pytest numpy ml_dtypes cloudpickle safetensors markdown-it-py transformers onnxscript triton expecttest
  hypothesis pytest-xdist tqdm torchao torch 'onnx==1.24.*' 'onnxruntime==1.24.*')
# PyPI is ahead with PyTorch and ONNX Runtime. The latter's wheel has no headers, but serves those of earlier releases.
peer_packages=('onednn=*=*omp*' 'onnxruntime-cpp=*=*cpu*' 'llama.cpp=*=cpu*')
peers=

die() {
  echo "${0##*/}: $*" >&2
  exit 2
}

# Takes --peers out of the arguments, and leaves the others in $rest.
read_arguments() {
  rest=()
  for argument in "$@"; do
    if [[ $argument == --peers ]]; then peers=$PWD/.peers; else rest+=("$argument"); fi
  done
}

install_packages() {
  if ! command -v apt-get >/dev/null; then
    echo "There is no apt here, so these must be installed already: $*" >&2
    return
  fi
  local missing=() as_root=() log
  for package in "$@"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  if ((EUID != 0)); then
    command -v sudo >/dev/null || die "as root, run: apt-get install ${missing[*]}"
    as_root=(sudo)
  fi
  echo "Installing ${missing[*]}" >&2
  "${as_root[@]}" apt-get update -qq || echo "Going on with the package lists at hand" >&2
  log=$("${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
    "${missing[@]}" 2>&1) || die "apt-get failed; normcheck needs Debian 12, Ubuntu 24.04 or later"$'\n'"$(tail <<<"$log")"
}

# from_conda_forge FOLDER PACKAGES
from_conda_forge() {
  local conda
  conda=$(command -v micromamba || command -v mamba || command -v conda) ||
    die "micromamba, mamba or conda is needed to take these from conda-forge: ${*:2}"
  echo "Installing ${*:2} from conda-forge" >&2
  rm -rf "$1"
  "$conda" create --yes --quiet --prefix "$1" --override-channels --channel conda-forge "${@:2}" >&2
}

install_test_python() {
  [[ $(cat .venv/installed 2>/dev/null) != "${test_modules[*]}" ]] || return 0
  echo "Installing ${test_modules[*]} into $PWD/.venv" >&2
  python3 -m venv --clear .venv
  .venv/bin/python -m pip install --quiet --disable-pip-version-check "${test_modules[@]}" >&2
  echo "${test_modules[*]}" >.venv/installed
}

# Their interpreter has the newest ONNX Runtime, and sees all else in .venv.
fetch_peers() {
  [[ $(cat "$peers/installed" 2>/dev/null) != "${peer_packages[*]}" ]] || return 0
  from_conda_forge "$peers" "${peer_packages[@]}"
  python3 -m venv "$peers/python"
  "$peers/python/bin/python" -m pip install --quiet --disable-pip-version-check --no-deps onnxruntime >&2
  local site=("$peers"/python/lib/python*/site-packages) name
  echo "$PWD/.venv/${site[0]#"$peers/python/"}" >"${site[0]}/tests.pth"
  rm "$peers"/lib/libonnxruntime*
  for name in libonnxruntime.so{,.1}; do ln -s "${site[0]}"/onnxruntime/capi/libonnxruntime.so.* "$peers/lib/$name"; done
  echo "${peer_packages[*]}" >"$peers/installed"
}

install_peers() {
  [[ -n $peers ]] || return 0
  install_packages python3-venv
  fetch_peers
  install_test_python
}

test_environment() { if [[ -n $peers ]]; then echo "$peers/python"; else echo "$PWD/.venv"; fi; }

# configure FOLDER [CMAKE ARGUMENTS]
configure() {
  install_packages "${build_packages[@]}"
  install_peers
  # So that clones in other places share the cache.
  export CCACHE_BASEDIR=$PWD CCACHE_NOHASHDIR=1
  cmake -S . -B "$1" -G Ninja --log-level=WARNING -DCMAKE_CXX_COMPILER_LAUNCHER="$(command -v ccache)" \
    -DCMAKE_CUDA_COMPILER_LAUNCHER="$(command -v ccache)" -DNORMCHECK_PEERS="$peers" \
    -DNORMCHECK_CUDA_CHIPS= "${@:2}" >/dev/null
}

# build FOLDER [CMAKE ARGUMENTS]. Tests are built only if `targets` asks for them.
build() {
  configure "$@"
  local -a wanted
  read -ra wanted <<<"${targets:-program}"
  cmake --build "$1" --target "${wanted[@]}" >&2
}

build_tests() {
  install_packages "${build_packages[@]}" "${test_packages[@]}"
  install_peers
  # pip mostly waits, so it goes beside the build.
  install_test_python &
  local installing=$!
  # Each kind of GPU takes minutes to compile for. Where there is none, one kind shows that the source compiles.
  local chips=90
  ! command -v nvidia-smi >/dev/null || chips=''
  targets=${targets:-all} build "$@" -DNORMCHECK_TESTS=ON -DNORMCHECK_CUDA_CHIPS="$chips" \
    -DNORMCHECK_TEST_PYTHON="$(test_environment)/bin/python"
  wait $installing
}
