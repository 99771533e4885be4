# What the front page needs to say whether a torch can use a card, and to name one that can.

# PyTorch's x86-64 builds that it may name, by CUDA version. It also names those of the index.
builds:
  11.0: 1.7
  11.1: 1.8 1.9 1.10
  11.3: 1.11 1.12
  11.6: 1.13
  11.8: 2.0 2.1 2.2 2.3 2.4 2.5 2.6 2.7
  12.6: 2.8 2.9 2.10 2.11 2.12 2.13 2.14
  12.8: 2.7 2.8 2.9 2.10 2.11
  13.0: 2.12 2.13 2.14 2.15
  13.2: 2.16

# From this torch and this CUDA on, the builds start at a later GPU than their CUDA does.
oldest-sm:
  - {torch: 2.7, cuda: 12.8, sm: 70}
  - {torch: 2.11, cuda: 12.8, sm: 75}
