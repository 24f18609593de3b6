#!/usr/bin/env bash
# Checks of an installation, each in clean environments outside the checkout. They need Linux.
#   colab     installs beside Colab's packages, which must stay as they are, and drives a kernel
#   dist      builds dist/, and tries the wheel, the sdist and `pip install git+file://…` of HEAD
#   oldest    runs the tests with exactly the lower bounds that pyproject.toml declares
#   targets   compiles the CUDA sources for every GPU, with the newest NVRTC 12 and 13
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export CUZK_NB_CACHE=$work/cache
python=$work/venv/bin/python

# Replaces the environment with one that has only these.
install() {
  "${PYTHON:-python3}" -m venv --clear "$work/venv"
  "$python" -m pip install --disable-pip-version-check --quiet "$@"
}

try_installed() { (cd "$work" && "$@" "$python" -I "$root/tests/release/installed.py"); }

run_tests() { (cd "$root" && CI=true "$python" -P -m pytest "$@"); }

colab() {
  install --no-compile --requirement "$root/tests/release/colab.txt"
  "$python" -m pip freeze >"$work/before.txt"
  "$python" -m pip install --disable-pip-version-check --quiet --no-compile "$root"
  "$python" -m pip check
  "$python" -m pip freeze >"$work/after.txt"
  if grep --invert-match --line-regexp --fixed-strings --file "$work/after.txt" "$work/before.txt"; then
    echo "Installing cuzk-nb replaced the packages above, which Colab's kernel may have loaded." >&2
    exit 1
  fi
  run_tests --noconftest -p no:cacheprovider tests/test_kernel.py
}

dist() {
  install build
  rm -rf "$root/dist"
  "$python" -m build "$root"
  # Older pips take a URL that names extras only if it has a host.
  for source in "cuzk-nb[cuda13] @ git+file://localhost$root" \
    "$(ls "$root"/dist/*.tar.gz)[cuda13]" "$(ls "$root"/dist/*.whl)[cuda13]"; do
    echo "== $source"
    install "$source"
    try_installed
  done
  if [[ $(uname -m) == x86_64 ]] && command -v qemu-x86_64 >/dev/null; then
    echo "== the wheel, on the oldest CPU that NumPy runs on: no AVX, MULX or ADX"
    # A core type that was set for the real CPU would make NumPy crash on the emulated one.
    try_installed env -u OPENBLAS_CORETYPE qemu-x86_64 -cpu Nehalem
  else
    echo "Not tried on an old x86-64: that takes qemu-x86_64, from the qemu-user package."
  fi
}

oldest() {
  "${PYTHON:-python3}" "$root/tests/release/lower_bounds.py" | tee "$work/bounds.txt"
  install --constraint "$work/bounds.txt" "$root[dev,cuda12]"
  run_tests --nbval -k "not emulated"
}

targets() {
  for extra in cuda12 cuda13; do
    install "$root[dev,$extra]"
    CUZK_NB_TEST_ARCHS="75 80 86 89 90 100 120" run_tests tests/test_cuda_build.py
  done
}

"$1"
