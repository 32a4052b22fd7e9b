name: CI

# Not for pull requests from forks: the tests run as root on a runner of your own.
on:
  push:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  ci:
    # The cluster rig needs Debian 12 with cgroup v1, loop devices and micromamba. GitHub's own
    # runners have cgroup v2.
    runs-on: [self-hosted, linux]
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: sudo --preserve-env=PATH .ci/run
      - name: Hand the workspace back, so that the next checkout can clean it
        if: always()
        run: sudo chown -R "$(id -u):$(id -g)" .
