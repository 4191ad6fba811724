# shellcheck shell=bash
# Shared by the other scripts. Progress and errors go to standard error.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
PATH=$PATH:/usr/sbin:/sbin
missing=()
# shellcheck disable=SC2034
as_nobody=(setpriv --reuid=65534 --regid=65534 --clear-groups)
# The time limits are raised because other tests may be using the processors.
# shellcheck disable=SC2034
meson_test_options=(--print-errorlogs --timeout-multiplier 10)

say() {
    printf '%s\n' "$*" >&2
}

as_root() {
    if ((EUID == 0)); then
        "$@"
    elif command -v sudo >/dev/null; then
        sudo "$@"
    else
        say "This step needs root, and there is no sudo: $*"
        return 1
    fi
}

# need PACKAGE COMMAND...: adds the Debian package to `missing` unless the command succeeds.
need() {
    local package=$1
    shift
    "$@" &>/dev/null || missing+=("$package")
}

need_program() {
    need "${2:-$1}" command -v "$1"
}

# agentjail-init is linked statically. Fedora packages that library apart from the headers.
has_static_libc() {
    [[ $(cc -print-file-name=libc.a) == /* ]]
}

need_build_tools() {
    need_program cc gcc
    need libc6-dev has_static_libc
    need_program meson
    need_program ninja ninja-build
    need_program pkg-config
    need libglib2.0-dev pkg-config --exists glib-2.0
    need libseccomp-dev pkg-config --exists libseccomp
    need libgnutls28-dev pkg-config --exists gnutls
    need libnghttp2-dev pkg-config --exists libnghttp2
    need nettle-dev pkg-config --exists nettle
    need libgit2-dev pkg-config --exists libgit2
    need zlib1g-dev pkg-config --exists zlib
    need libjansson-dev pkg-config --exists jansson
    need libnotify-dev pkg-config --exists libnotify
    need_program scdoc
}

need_bpf_tools() {
    need_program clang
    need libbpf-dev pkg-config --exists libbpf
}

# Ubuntu lets only programs with an AppArmor profile use user namespaces.
namespace_restriction=/proc/sys/kernel/apparmor_restrict_unprivileged_userns

restricts_namespaces() {
    [[ -r $namespace_restriction && $(<$namespace_restriction) == 1 ]]
}

# Builds in build/run, after installing what that needs.
build_for_use() {
    need_build_tools
    install_missing
    missing=()
    need_bpf_tools
    install_missing || say 'Going on without the eBPF gate, which is optional.'
    missing=()
    build run -Dtests=disabled
}

need_packaging_tools() {
    need_program git
    need_program dh debhelper
    need build-essential test -e /usr/share/build-essential/list
    need_program lintian
    need_program mmdebstrap
    need_program aarch64-linux-gnu-gcc gcc-aarch64-linux-gnu
    need libc6-dev-arm64-cross test -e /usr/aarch64-linux-gnu/include/stdio.h
}

need_vm_tools() {
    need_program qemu-system-x86_64 qemu-system-x86
    need_program mmdebstrap
    need_program mke2fs e2fsprogs
}

# package_name dnf|pacman PACKAGE: that package manager's name for a Debian package. Only the
# packages that the build needs are listed.
package_name() {
    local dnf=$2 pacman=$2
    case $2 in
    gcc | meson | scdoc | clang) ;;
    libc6-dev) dnf=glibc-static pacman=glibc ;;
    ninja-build) pacman=ninja ;;
    pkg-config) dnf=pkgconf-pkg-config pacman=pkgconf ;;
    libglib2.0-dev) dnf=glib2-devel pacman=glib2 ;;
    libseccomp-dev) dnf=libseccomp-devel pacman=libseccomp ;;
    libgnutls28-dev) dnf=gnutls-devel pacman=gnutls ;;
    nettle-dev) dnf=nettle-devel pacman=nettle ;;
    libgit2-dev) dnf=libgit2-devel pacman=libgit2 ;;
    zlib1g-dev) dnf=zlib-devel pacman=zlib ;;
    libnghttp2-dev) dnf=libnghttp2-devel pacman=libnghttp2 ;;
    libjansson-dev) dnf=jansson-devel pacman=jansson ;;
    libnotify-dev) dnf=libnotify-devel pacman=libnotify ;;
    libbpf-dev) dnf=libbpf-devel pacman=libbpf ;;
    *) return 1 ;;
    esac
    if [[ $1 == dnf ]]; then echo "$dnf"; else echo "$pacman"; fi
}

list_missing() {
    say "Install your distribution's equivalents of these Debian packages: ${missing[*]}"
    return 1
}

# install_with dnf|pacman ARG...
install_with() {
    local package name names=()
    for package in "${missing[@]}"; do
        name=$(package_name "$1" "$package") || list_missing || return
        names+=("$name")
    done
    say "Installing with $1: ${names[*]}"
    as_root "$@" "${names[@]}" >&2 </dev/null
}

install_missing() {
    ((${#missing[@]} > 0)) || return 0
    if command -v apt-get >/dev/null; then
        say "Installing with apt: ${missing[*]}"
        as_root apt-get update -qq >&2 </dev/null
        as_root env DEBIAN_FRONTEND=noninteractive \
            apt-get install -y -qq --no-install-recommends "${missing[@]}" >&2 </dev/null
    elif command -v dnf >/dev/null; then
        install_with dnf install -y -q --setopt=install_weak_deps=False
    elif command -v pacman >/dev/null; then
        # No -y: fresh lists without a full upgrade can break an Arch system.
        install_with pacman -S --needed --noconfirm
    else
        list_missing
    fi
}

# Shows a command's output only if it fails.
quietly() {
    local output
    output=$("$@" 2>&1 </dev/null) && return
    say "$output"
    return 1
}

# debian_sources SUITE: this machine's apt sources for Debian, rewritten to name that suite.
debian_sources() {
    # shellcheck disable=SC2016
    apt-get indextargets --no-release-info --format 'deb $(REPO_URI) $(RELEASE) $(COMPONENT)' |
        sed -nE "s/ (bookworm|trixie)(-security)? main$/ $1\\2 main/p" | sort -u
}

# bootstrap SUITE DIRECTORY [MMDEBSTRAP OPTION...]: makes a Debian root, with this machine's
# package sources and apt's download settings.
bootstrap() {
    local sources settings
    sources=$(debian_sources "$1")
    if [[ -z $sources ]]; then
        say "To make a Debian root, apt's sources must name Debian 12 or 13"
        return 1
    fi
    mapfile -t settings < <(
        apt-config dump | sed -nE 's/^Acquire::(https?::|Check-(Date|Valid-Until) )/--aptopt=&/p'
    )
    quietly as_root unshare --mount mmdebstrap "${settings[@]}" --dpkgopt=force-unsafe-io \
        "${@:3}" "$1" "$2" "$sources"
}

# in_root DIRECTORY COMMAND...: runs a command as root, with that directory as /. It uses
# pivot_root, since the kernel refuses user namespaces in a chroot.
in_root() {
    # shellcheck disable=SC2016
    as_root env -i PATH=/usr/sbin:/usr/bin:/sbin:/bin LANG=C.UTF-8 \
        unshare --mount --pid --fork --kill-child sh -ec '
            mount --bind "$0" "$0"
            cd "$0"
            mount -t proc proc proc
            mount --rbind /dev dev
            mount --rbind /sys sys
            pivot_root . mnt
            cd /
            umount --lazy /mnt
            "$@"' "$@"
}

# build NAME [MESON OPTION...]: builds in build/NAME.
build() {
    local directory=$root/build/$1
    shift
    if [[ ! -e $directory/build.ninja ]]; then
        say "Building in $directory"
        # Naming the compiler keeps meson from using ccache, which writes in the home.
        CC=${CC:-cc} quietly meson setup "$directory" "$root" "$@"
    fi
    quietly ninja -C "$directory"
}
