# The host compiler, and what it builds for.
zig:
  pypi: ziglang
  version: 0.15.2
  sha256:
    x86_64: 806316453d1ede7174ed3fefb8e5348154629089c3bb5fe812dfd0e172fac130
    aarch64: edc0aa60ec964a4cf462d40f68d7de242ddf37fd9a80f2afaee6397059463230

# `default-sm`: a cell's default arch list has a cubin for each of these that its CUDA knows, and
# PTX for the last. `imports`: the only shared libraries that the host library may need. `driver`: the
# oldest NVIDIA driver that loads the cubins of each CUDA major.
platforms:
  linux_x86_64:
    target: x86_64-linux-gnu.2.17
    library: libstylegan_ops.so
    link: -ldl -lpthread -lm
    imports: libc.so.6 libm.so.6 libdl.so.2 libpthread.so.0 ld-linux-x86-64.so.2
    driver: {11: 450.80.02, 12: 525.60.13, 13: 580}
    default-sm: 50 60 70 75 80 86 90 100 120
  linux_aarch64:
    target: aarch64-linux-gnu.2.17
    library: libstylegan_ops.so
    link: -ldl -lpthread -lm
    imports: libc.so.6 libm.so.6 libdl.so.2 libpthread.so.0 ld-linux-aarch64.so.1
    driver: {11: 450.80.02, 12: 525.60.13, 13: 580}
    default-sm: 75 80 87 90 100 101 110 120
  win_amd64:
    target: x86_64-windows-gnu
    library: stylegan_ops.dll
    link: ""
    imports: kernel32.dll api-ms-win-crt-*.dll
    driver: {11: 452.39, 12: 527.41, 13: 580}
    default-sm: 50 60 70 75 80 86 90 100 120
