# Shared by the scripts in this folder, which source it. It leaves them in the repository's root.

set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

build_packages=(
  g++ cmake ninja-build pkg-config ccache
  libboost1.81-dev libcli11-dev libdlpack-dev libhwy-dev libopenblas-dev libssl-dev nlohmann-json3-dev
)
test_packages=(libboost-context1.81-dev libgmock-dev libgtest-dev librapidcheck-dev python3-jsonschema)
# The options for all that the tests need, whatever ci/check left out of the same folder.
everything=(-DSEQPARITY_TESTS=ON -DSEQPARITY_SELFTEST=ON -DSEQPARITY_CUDA=AUTO)

# Installs those of the named Debian packages that are missing, with sudo if it is needed.
install_packages() {
  if ! command -v dpkg-query >/dev/null; then
    echo "This is not Debian, so nothing is installed. See docs/install.md for what is needed." >&2
    return
  fi
  local missing=() package sudo=()
  for package in "$@"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null | head -1) == installed ]] ||
      missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  ((EUID == 0)) || sudo=(sudo)
  echo "Installing ${missing[*]}"
  "${sudo[@]}" apt-get update -qq
  "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}"
}

# configure FOLDER [OPTION]...: a folder that was configured by hand keeps its generator.
configure() {
  local folder=$1 first_time=()
  shift
  [[ -f $folder/CMakeCache.txt ]] || first_time=(-G Ninja)
  ! command -v ccache >/dev/null || first_time+=(-DCMAKE_CXX_COMPILER_LAUNCHER=ccache)
  cmake -S . -B "$folder" --log-level=WARNING "${first_time[@]}" "$@"
}

build() { cmake --build "$@" --parallel "$(nproc)"; }

# step TITLE COMMAND...: runs it under a heading, and says how long it took.
step() {
  local title=$1 start=$SECONDS
  shift
  printf '\n== %s\n' "$title"
  "$@"
  printf '== %s: %d s\n' "$title" $((SECONDS - start))
}
