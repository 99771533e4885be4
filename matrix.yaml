# What the factory builds. `ci/factory plan --all` lists it; docs/factory.md explains each key.

# Where the index is served. Wheels print it in their remedies, and their links follow from it.
# None is hosted yet.
index-url: https://<index-url>

# Each torch minor with its CUDA builds, crossed with `arch` and `platform`.
torch:
  1.8:  [11.1]
  1.9:  [11.1]
  1.10: [11.1, 11.3]
  1.11: [11.3, 11.5]
  1.12: [11.3, 11.6]
  1.13: [11.6, 11.7]
  2.0:  [11.7, 11.8]
  2.1:  [11.8, 12.1]
  2.2:  [11.8, 12.1]
  2.3:  [11.8, 12.1]
  2.4:  [11.8, 12.1, 12.4]
  2.5:  [11.8, 12.1, 12.4]
  2.6:  [11.8, 12.4, 12.6]
  2.7:  [11.8, 12.6, 12.8]
  2.8:  [12.6, 12.8, 12.9]
  2.9:  [12.6, 12.8, 12.9, 13.0]
  2.10: [12.6, 12.8, 12.9, 13.0]
  2.11: [12.6, 12.8, 12.9, 13.0]
  2.12: [12.6, 13.0, 13.2]
  2.13: [12.6, 12.9, 13.0, 13.2]
  2.14: [12.6, 13.0, 13.2]
  2.15: [13.0, 13.2]
  2.16: [13.2]
arch: [default]
platform: [linux_x86_64, win_amd64, linux_aarch64]

# Named TORCH_CUDA_ARCH_LIST values. `default` is built in: every GPU that the cell's CUDA knows.
arch-lists:
  slim: 8.0 8.6+PTX

exclude:
  - {platform: linux_aarch64, cuda: [11.*, 12.1, 12.4]}

include:
  - {torch: 1.7, cuda: 11.1, platform: [linux_x86_64, win_amd64]}
  - {torch: 1.12, cuda: 11.6, arch: slim, platform: [linux_x86_64, win_amd64]}
  - {torch: 2.16, cuda: 13.2, arch: slim, platform: [linux_x86_64, win_amd64]}

# The wheels without a local version: for each platform, which CUDA compiles for which GPUs.
# With 11.6, the default build compiles once for the universal wheel and for pt112cu116.
universal:
  linux_x86_64:  {11.6: 5.0 6.0 7.0 7.5 8.0 8.6+PTX, 12.8: 9.0 10.0 12.0}
  win_amd64:     {11.6: 5.0 6.0 7.0 7.5 8.0 8.6+PTX, 12.8: 9.0 10.0 12.0}
  linux_aarch64: {11.8: 7.5 8.0 8.7, 12.8: 9.0 10.0 10.1 12.0+PTX, 13.0: 11.0}
  any: {}

# What `plan` and `build` take when no option chooses.
default: [universal-linux_x86_64, universal-any, pt112cu116-linux_x86_64]

# The image that `--engine docker` or `podman` uses for a CUDA version. The first match counts.
# Most share one: the compiler is the pinned one, whatever CUDA the image has.
containers:
  12.6: docker.io/pytorch/manylinux2_28-builder:cuda12.6
  13.0: docker.io/pytorch/manylinux2_28-builder:cuda13.0
  13.2: docker.io/pytorch/manylinux2_28-builder:cuda13.2
  "*": quay.io/manylinux_cuda/manylinux_2_28_x86_64_cuda12_9

# Cells that may be released although `verify` did not pass, as `identifier pattern: reason`.
waivers: {}
