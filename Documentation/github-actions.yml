# SPDX-License-Identifier: GPL-2.0
# For a project that has Ferrule as the submodule "ferrule".
name: RDMA tests

on: [push, pull_request]

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
        with:
          submodules: true

      - id: ferrule
        run: echo "commit=$(git -C ferrule rev-parse HEAD)" >>"$GITHUB_OUTPUT"

      - id: cache
        uses: actions/cache@v4
        with:
          path: ferrule-bundle.tar.gz
          key: ferrule-${{ steps.ferrule.outputs.commit }}-${{ hashFiles('.github/workflows/*') }}

      # Ubuntu keeps user namespaces from ordinary users, hence sudo.
      - name: Make the bundle
        if: steps.cache.outputs.cache-hit != 'true'
        run: >-
          sudo ferrule/tools/ferrule bundle
          --packages 'gcc make libc6-dev libibverbs-dev librdmacm-dev'

      - name: Unpack it
        run: tar -xf ferrule-bundle.tar.gz -C "$RUNNER_TEMP"

      - name: Build
        run: sudo "$RUNNER_TEMP/ferrule-bundle/ferrule" tool -- make

      - name: Test
        run: sudo "$RUNNER_TEMP/ferrule-bundle/ferrule" run --check --require-rdma -- ./run-tests
