# A nightly for your own repository. Copy it to .github/workflows, and change the three values under `env`.
name: normcheck

on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:
    inputs:
      accept:
        description: Make this run the baseline
        type: boolean

env:
  WHEEL: tools/normcheck-*.whl # made by scripts/dist in normcheck's checkout
  BUILD: make libmine.so
  LIBRARY: ./libmine.so

jobs:
  nightly:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - run: pipx install "$(compgen -G "$WHEEL")"
      - uses: actions/cache/restore@v4
        with:
          path: kept
          key: normcheck-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: normcheck-
      - run: normcheck nightly --build "$BUILD" --impl "$LIBRARY" --baseline kept/baseline --history kept/history
      - if: ${{ !cancelled() && (inputs.accept || hashFiles('kept/baseline/run.json') == '') }}
        run: normcheck nightly --accept --baseline kept/baseline
      - if: ${{ !cancelled() }}
        uses: actions/cache/save@v4
        with:
          path: kept
          key: normcheck-${{ github.run_id }}-${{ github.run_attempt }}
      - if: ${{ !cancelled() }}
        run: cat out/nightly/summary.md >>"$GITHUB_STEP_SUMMARY"
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: normcheck
          path: out/nightly
