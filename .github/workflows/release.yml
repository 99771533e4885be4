# A v* tag releases the whole matrix. By hand, this builds and verifies any selection, and adds it
# to a release if one is named. docs/releasing.md has the set-up.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:
    inputs:
      only:
        description: Cells to build, as globs such as pt216*-linux_x86_64
        default: "*"
        required: true
      release:
        description: Tag of the release to add them to. Leave empty to publish nothing.
        default: ""

permissions:
  contents: read

# Runs that publish take turns, and none is dropped. They do not hold up a yank, which has another
# group: the Pages workflow adds a release to whatever is live by then.
concurrency:
  group: ${{ (github.event_name == 'push' || inputs.release) && 'release' || github.run_id }}
  queue: max

defaults:
  run:
    shell: bash

env:
  ENGINE: podman
  TAG: ${{ github.event_name == 'push' && github.ref_name || inputs.release }}

jobs:
  plan:
    name: Plan
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    outputs:
      build: ${{ steps.jobs.outputs.build }}
      universal: ${{ steps.jobs.outputs.universal }}
      verify: ${{ steps.jobs.outputs.verify }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with: {persist-credentials: false, fetch-depth: 0}
      - uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
        with: {python-version: "3.11"}
      - run: python ci/factory plan --json --only "$ONLY" > plan.json
        env:
          ONLY: ${{ inputs.only || '*' }}
      - id: jobs
        run: >-
          python ci/factory release jobs plan.json --tag "$TAG"
          --repository "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" >> "$GITHUB_OUTPUT"

  build:
    name: Build ${{ matrix.name }}
    needs: plan
    if: needs.plan.outputs.build != '[]'
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        include: ${{ fromJSON(needs.plan.outputs.build) }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with: {persist-credentials: false}
      - uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
        with: {python-version: "3.11"}
      - uses: ./.github/actions/make-room
      - run: python ci/factory build --engine "$ENGINE" --only "$ONLY" --out "builds/$NAME"
        env:
          NAME: ${{ matrix.name }}
          ONLY: ${{ matrix.only }}
      - uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: build-${{ matrix.name }}
          path: builds
          overwrite: true
      - uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: images-${{ matrix.name }}
          path: ~/.cache/stylegan-factory/build/images
          overwrite: true

  universal:
    name: Build the universal wheels
    needs: [plan, build]
    if: ${{ !cancelled() && !failure() && needs.plan.outputs.universal != '' }}
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with: {persist-credentials: false}
      - uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
        with: {python-version: "3.11"}
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          pattern: images-*
          merge-multiple: true
          path: ~/.cache/stylegan-factory/build/images
      - uses: ./.github/actions/make-room
      - run: python ci/factory build --engine "$ENGINE" --only "$ONLY" --out builds/universal
        env:
          ONLY: ${{ needs.plan.outputs.universal }}
      - uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: build-universal
          path: builds
          overwrite: true

  verify:
    name: Verify ${{ matrix.name }}
    needs: [plan, build, universal]
    if: ${{ !cancelled() && !failure() }}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        include: ${{ fromJSON(needs.plan.outputs.verify) }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with: {persist-credentials: false}
      - uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
        with: {python-version: "3.11"}
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with: {pattern: build-*, merge-multiple: true, path: builds}
      - run: python ci/factory verify builds/* --only "$ONLY" --report "reports/$NAME.json"
        env:
          NAME: ${{ matrix.name }}
          ONLY: ${{ matrix.only }}
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: report-${{ matrix.name }}
          path: reports
          overwrite: true

  gpu:
    name: Verify on a GPU
    needs: [plan, build, universal]
    if: ${{ !cancelled() && !failure() && vars.GPU_RUNNER != '' }}
    runs-on: ${{ vars.GPU_RUNNER }}
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with: {persist-credentials: false}
      - uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
        with: {python-version: "3.11"}
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with: {pattern: build-*, merge-multiple: true, path: builds}
      - run: python ci/factory verify builds/* --python "$GPU_PYTHON" --require-gpu --report reports/gpu.json
        env:
          GPU_PYTHON: ${{ vars.GPU_PYTHON }}
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: report-gpu
          path: reports
          overwrite: true

  # A failed verify job does not stop this: `index` holds back the cells concerned.
  attach:
    name: Attest and attach the wheels
    needs: [plan, build, universal, verify, gpu]
    if: >-
      !cancelled() && needs.verify.result != 'skipped'
      && (github.event_name == 'push' || inputs.release != '')
    runs-on: ubuntu-24.04
    timeout-minutes: 150 # room to wait out the hourly limit on uploads
    permissions:
      contents: write # create the release and upload its files
      id-token: write # sign the attestation
      attestations: write # store it
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with: {persist-credentials: false}
      - uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
        with: {python-version: "3.11"}
      - uses: ./.github/actions/index
        with:
          first-release: ${{ vars.FIRST_RELEASE == env.TAG }}
      - uses: actions/attest@1e69f48acb82d1966a394da916b4c1698aa569d6 # v4.2.2
        with:
          subject-path: assets/*.whl
      - run: python ci/factory release attach site --wheels assets --tag "$TAG"
        env:
          GH_TOKEN: ${{ github.token }}

  pages:
    name: Have the pages deployed
    needs: attach
    if: ${{ !cancelled() && needs.attach.result == 'success' }}
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    permissions:
      contents: read # check out the factory
      actions: write # start the Pages workflow
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with: {persist-credentials: false}
      - uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
        with: {python-version: "3.11"}
      - run: >-
          python ci/factory release deploy --tag "$TAG"
          "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/releases/download/$TAG/manifest.json"
        env:
          GH_TOKEN: ${{ github.token }}

  pypi:
    name: Publish the universal wheels
    needs: pages
    if: ${{ !cancelled() && needs.pages.result == 'success' }}
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    environment: pypi
    permissions:
      contents: read # check out the factory
      id-token: write # trusted publishing
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with: {persist-credentials: false}
      - uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
        with: {python-version: "3.11"}
      - uses: ./.github/actions/index
        with:
          first-release: ${{ vars.FIRST_RELEASE == env.TAG }}
      - run: python ci/factory publish site --wheels assets
