# The names that TORCH_CUDA_ARCH_LIST accepts, with the meaning that torch gives them.
Kepler: 3.5+PTX
Kepler+Tesla: 3.7
Maxwell: 5.0 5.2+PTX
Maxwell+Tegra: 5.3
Pascal: 6.0 6.1+PTX
Volta: 7.0+PTX
Volta+Tegra: 7.2
Turing: 7.5+PTX
Ampere: 8.0 8.6+PTX
Ampere+Tegra: 8.7
Ada: 8.9+PTX
Hopper: 9.0+PTX
Blackwell: 10.0 10.3 12.0 12.1+PTX
Blackwell+Tegra: 11.0
