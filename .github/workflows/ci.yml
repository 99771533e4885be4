name: CI

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

concurrency:
  group: ci-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    name: ci/test ${{ matrix.option }}
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        option: ["", --lint, --oldest, --newest, --torch]
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with: {persist-credentials: false}
      - uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
        with: {python-version: "3.11"}
      - uses: ./.github/actions/make-room
      - run: ci/test ${OPTION:+"$OPTION"}
        env:
          OPTION: ${{ matrix.option }}

  container:
    name: Build ${{ matrix.cell }} with ${{ matrix.engine }}
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        cell: [pt112cu116-linux_x86_64, pt112cu116-win_amd64]
        engine: [podman, docker]
    env:
      CELL: ${{ matrix.cell }}
      ENGINE: ${{ matrix.engine }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with: {persist-credentials: false}
      - uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
        with: {python-version: "3.11"}
      - uses: ./.github/actions/make-room
      - run: python ci/factory build --engine "$ENGINE" --only "$CELL"
      - if: matrix.engine == 'podman' # as in a release
        uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: ${{ matrix.cell }}
          path: dist
          retention-days: 7

  verify:
    name: Verify ${{ matrix.cell }}
    needs: container
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        include:
          - {cell: pt112cu116-linux_x86_64, runner: ubuntu-24.04}
          - {cell: pt112cu116-win_amd64, runner: windows-2025}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with: {persist-credentials: false}
      - uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
        with: {python-version: "3.11"}
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          name: ${{ matrix.cell }}
          path: dist
      - run: python ci/factory verify
