# shellcheck shell=bash
# Installs missing Debian packages, for the scripts that source this.

packages_lock=$(realpath "${BASH_SOURCE[0]}")

as_root() {
    if ((EUID == 0)); then "$@"; else command -v sudo >/dev/null && sudo "$@"; fi
}

# need WHAT:PACKAGE... installs each package whose WHAT, a command or an absolute path, is missing.
need() {
    # Stages run side by side, and neither may use what the other has half installed.
    { flock 9 && install_missing "$@" 9<&-; } 9<"$packages_lock"
}

install_missing() {
    local item missing=()
    for item; do
        [[ $item == /* && -e ${item%:*} ]] || command -v "${item%:*}" >/dev/null || missing+=("${item#*:}")
    done
    ((${#missing[@]})) || return 0
    echo "$0: installing ${missing[*]}" >&2
    as_root apt-get update -qq &&
        as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "${missing[@]}" >/dev/null &&
        return
    echo "$0: cannot install ${missing[*]}: that takes apt-get, and root or sudo. Install them, then run this again." >&2
    exit 1
}

need_guest() {
    need qemu-system-x86_64:qemu-system-x86 /usr/share/doc/busybox-static:busybox-static \
        cpio:cpio depmod:kmod xz:xz-utils
}

need_open_mpi() {
    need mpirun:openmpi-bin /usr/share/doc/libopenmpi-dev:libopenmpi-dev NPopenmpi:netpipe-openmpi
}

# from_debian SUITE ARGUMENT... runs `apt-get ARGUMENT...` to download into the current folder from
# any suite of the mirror that this system uses. The system's own lists and packages stay untouched.
from_debian() {
    local suite=$1 apt=$PWD/apt mirror options
    shift
    need /usr/share/keyrings/debian-archive-keyring.gpg:debian-archive-keyring xz:xz-utils
    # shellcheck disable=SC2016  # apt expands it
    mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' | grep -m 1 '/debian/$') ||
        { echo "$0: apt knows no mirror of Debian" >&2 && exit 1; }
    options=(-qq -o "Dir::Etc::SourceList=$apt/$suite.list" -o Dir::Etc::SourceParts=/dev/null
        -o "Dir::State::Lists=$apt/$suite" -o "Dir::Cache=$apt" -o Dir::State::status=/dev/null
        -o "APT::Sandbox::User=$(id -un)" -o Acquire::Languages=none)
    if [[ ! -e $apt/$suite.done ]]; then
        mkdir -p "$apt/$suite/partial"
        printf "%s [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg target=%s] $mirror $suite main\n" \
            deb Packages deb-src Sources >"$apt/$suite.list"
        apt-get "${options[@]}" update --error-on=any && touch "$apt/$suite.done"
    fi
    apt-get "${options[@]}" "$@" >/dev/null
}
