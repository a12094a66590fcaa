# The oldest Rust that builds prof, and C compilers for both processors whose programs run on glibc 2.28.
# Scripts source this from the top of the checkout. It needs micromamba, and fetches from conda-forge once.
toolchain=${PROF_TOOLCHAIN:-$(realpath -m "${CARGO_TARGET_DIR:-target}")/toolchain}
least_rust=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
oldest_glibc=2.28

# portable_cargo PROCESSOR SUBCOMMAND ARGUMENTS…: cargo for x86_64 or aarch64, on an x86-64 machine.
portable_cargo() {
    local triple=$1-unknown-linux-gnu compiler=$toolchain/bin/$1-conda-linux-gnu-gcc
    if [ "$("$toolchain/bin/rustc" -V 2>/dev/null | cut -d' ' -f2 | cut -d. -f1,2)" != "$least_rust" ]; then
        micromamba create -q -y -p "$toolchain" -c conda-forge "rust=$least_rust" "rust-std-aarch64-unknown-linux-gnu=$least_rust" \
            gcc_impl_linux-{64,aarch64} sysroot_linux-{64,aarch64}=$oldest_glibc >&2
    fi
    local name=${triple//-/_}
    env "RUSTC=$toolchain/bin/rustc" "CC_$name=$compiler" "AR_$name=$compiler-ar" "CARGO_TARGET_${name^^}_LINKER=$compiler" \
        "$toolchain/bin/cargo" "$2" --locked --target "$triple" --target-dir "$(realpath -m "${CARGO_TARGET_DIR:-target}")/portable" "${@:3}"
}
