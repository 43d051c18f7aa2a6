# shellcheck shell=bash
# Installs missing Debian packages, for the scripts that source this.

as_root() {
    if ((EUID == 0)); then "$@"; else command -v sudo >/dev/null && sudo "$@"; fi
}

# need WHAT:PACKAGE... installs each package whose WHAT, a command or an absolute path, is missing.
need() {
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
