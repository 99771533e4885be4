# CUDA releases, oldest first: the GPUs that each compiles for, and where its NVRTC comes from.
# A release without `nvrtc` cannot be built with; it is here so that errors can name it.
# `sha256` is the downloaded file's, for each kind of build machine.

9.2: {sm: 30 32 35 37 50 52 53 60 61 62 70 72}
10.1: {sm: 30 32 35 37 50 52 53 60 61 62 70 72 75}
10.2: {sm: 30 32 35 37 50 52 53 60 61 62 70 72 75}
11.0: {sm: 35 37 50 52 53 60 61 62 70 72 75 80}
11.1:
  sm: 35 37 50 52 53 60 61 62 70 72 75 80 86
  nvrtc:
    conda: cudatoolkit
    version: 11.1.1
    build: hb139c0e_13
    sha256:
      x86_64: ea3760bed1195a395df228aaa3dfd270bb47fdb367e99db3d956a0d9fc4d9eab
11.3:
  sm: 35 37 50 52 53 60 61 62 70 72 75 80 86
  nvrtc:
    conda: cudatoolkit
    version: 11.3.1
    build: hb98b00a_13
    sha256:
      x86_64: b841e228bee02257b56028dbd36037900044287df9c59502cfe096ce737291f2
11.4: {sm: 35 37 50 52 53 60 61 62 70 72 75 80 86 87}
11.5:
  sm: 35 37 50 52 53 60 61 62 70 72 75 80 86 87
  nvrtc:
    conda: cudatoolkit
    version: 11.5.2
    build: hbdc67f6_13
    sha256:
      x86_64: 62a94e17224b15452326b1726ebca3698e9ca1b1d276a69e22845ae0dd281d7a
11.6:
  sm: 35 37 50 52 53 60 61 62 70 72 75 80 86 87
  nvrtc:
    conda: cudatoolkit
    version: 11.6.2
    build: hfc3e2af_13
    sha256:
      x86_64: 5990db3504da9ffc8656c86b3684db9aec25a6462c966e37d0c046fc5745e574
11.7:
  sm: 35 37 50 52 53 60 61 62 70 72 75 80 86 87
  nvrtc:
    pypi: nvidia-cuda-nvrtc-cu11
    version: 11.7.99
    sha256:
      x86_64: 9f1562822ea264b7e34ed5930567e89242d266448e936b85bc97a3370feabb03
11.8:
  sm: 35 37 50 52 53 60 61 62 70 72 75 80 86 87 89 90
  nvrtc:
    pypi: nvidia-cuda-nvrtc-cu11
    version: 11.8.89
    sha256:
      x86_64: 1f27d67b0f72902e9065ae568b4f6268dfe49ba3ed269c9a3da99bb86d1d2008
      aarch64: 8ab17ed51e7c4928f7170a0551e3e3b42f89d973bd267ced9688c238b3e10aef
12.0: {sm: 50 52 53 60 61 62 70 72 75 80 86 87 89 90 90a}
12.1:
  sm: 50 52 53 60 61 62 70 72 75 80 86 87 89 90 90a
  nvrtc:
    pypi: nvidia-cuda-nvrtc-cu12
    version: 12.1.105
    sha256:
      x86_64: 339b385f50c309763ca65456ec75e17bbefcbbf2893f462cb8b90584cd27a1c2
12.4:
  sm: 50 52 53 60 61 62 70 72 75 80 86 87 89 90 90a
  nvrtc:
    pypi: nvidia-cuda-nvrtc-cu12
    version: 12.4.127
    sha256:
      x86_64: a178759ebb095827bd30ef56598ec182b85547f1508941a3d560eb7ea1fbf338
      aarch64: 0eedf14185e04b76aa05b1fea04133e59f465b6f960c0cbf4e37c3cb6b0ea198
12.6:
  sm: 50 52 53 60 61 62 70 72 75 80 86 87 89 90 90a
  nvrtc:
    pypi: nvidia-cuda-nvrtc-cu12
    version: 12.6.85
    sha256:
      x86_64: 800927308ccc5dd6246d3f61f7fcef2ed7ec4e59e199090d360d3293f78bd5a2
      aarch64: 3f3134f50963882373063901657554f230bedf6039d30b09f6be55c64c993a37
12.8:
  sm: 50 52 53 60 61 62 70 72 75 80 86 87 89 90 90a 100 100a 101 101a 120 120a
  nvrtc:
    pypi: nvidia-cuda-nvrtc-cu12
    version: 12.8.93
    sha256:
      x86_64: a7756528852ef889772a84c6cd89d41dfa74667e24cca16bb31f8f061e3e9994
      aarch64: fc1fec1e1637854b4c0a65fb9a8346b51dd9ee69e61ebaccc82058441f15bce8
12.9:
  sm: 50 52 53 60 61 62 70 72 75 80 86 87 89 90 90a 100 100a 101 101a 103 103a 120 120a 121 121a
  nvrtc:
    pypi: nvidia-cuda-nvrtc-cu12
    version: 12.9.86
    sha256:
      x86_64: 210cf05005a447e29214e9ce50851e83fc5f4358df8b453155d5e1918094dcb4
      aarch64: 096d4de6bda726415dfaf3198d4f5c522b8e70139c97feef5cd2ca6d4cd9cead
13.0:
  sm: 75 80 86 87 88 89 90 90a 100 100a 103 103a 110 110a 120 120a 121 121a
  nvrtc:
    pypi: nvidia-cuda-nvrtc
    version: 13.0.88
    sha256:
      x86_64: ad9b6d2ead2435f11cbb6868809d2adeeee302e9bb94bcf0539c7a40d80e8575
      aarch64: d27f20a0ca67a4bb34268a5e951033496c5b74870b868bacd046b1b8e0c3267b
13.2:
  sm: 75 80 86 87 88 89 90 90a 100 100a 103 103a 110 110a 120 120a 121 121a
  nvrtc:
    pypi: nvidia-cuda-nvrtc
    version: 13.2.86
    sha256:
      x86_64: 8111c5130e967b78222ea2124145f8efe9ce201b752b2579a2513100a53be1c5
      aarch64: 1e5d7b411a2eb83f5c71c98d58133a763fc9fa86a4241ee320c5c4782d9ad1fd
13.4:
  sm: 75 80 86 87 88 89 90 90a 100 100a 103 103a 107 107a 110 110a 120 120a 121 121a
  nvrtc:
    pypi: nvidia-cuda-nvrtc
    version: 13.4.92
    sha256:
      x86_64: 5ce8c97b00b232c4f50c8c4b5a3b68cafee08bdb82ea86f2052ff01d03194f4a
      aarch64: 24b9f5eccc6a5a19779038cf468aecb7cecfa8716269beaef5640bd989d21c28
