name: nightly

on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:
    inputs:
      accept:
        description: Make this run the baseline
        type: boolean
        default: false

permissions:
  actions: read
  contents: read

# Each run hands the baseline on to the next.
concurrency: nightly-${{ github.ref }}

jobs:
  nightly:
    runs-on: ubuntu-24.04
    # Debian serves the Arm sweep's packages from the same archive as the others, which Ubuntu does not.
    container: debian:12
    timeout-minutes: 180
    steps:
      - name: Install git and gh
        run: |
          apt-get update -qq && apt-get install -y -qq --no-install-recommends ca-certificates gh git
          git config --global --add safe.directory "$GITHUB_WORKSPACE"

      - uses: actions/checkout@v4

      - name: Fetch the newest baseline of this branch
        id: fetch
        env:
          GH_TOKEN: ${{ github.token }}
        shell: bash
        run: |
          run=$(gh api --paginate "repos/$GITHUB_REPOSITORY/actions/artifacts?name=baseline&per_page=100" --jq '
            .artifacts[] | select(.expired | not)
            | select(.workflow_run | .head_branch == env.GITHUB_REF_NAME and .head_repository_id == .repository_id)
            | "\(.created_at) \(.workflow_run.id)"' | sort | tail -n 1)
          if [[ -n $run ]]; then
            gh run download "${run#* }" --name baseline --dir out/baseline
          else
            echo "::warning::There is no baseline, so nothing is compared. Start this workflow by hand, with 'accept'."
          fi

      - name: Fetch the history
        uses: actions/cache/restore@v4
        with:
          path: out/nightly/history
          key: history-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: history-

      - name: Run and compare
        run: scripts/nightly

      - name: Accept
        if: ${{ !cancelled() && inputs.accept }}
        run: scripts/nightly --accept

      - name: Show the summary
        if: ${{ !cancelled() && hashFiles('out/nightly/summary.md') != '' }}
        run: cat out/nightly/summary.md >>"$GITHUB_STEP_SUMMARY"

      - name: Keep the run and its reports
        if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: nightly
          path: out/nightly
          overwrite: true

      - name: Keep the history
        if: ${{ !cancelled() }}
        uses: actions/cache/save@v4
        with:
          path: out/nightly/history
          key: history-${{ github.run_id }}-${{ github.run_attempt }}

      # Every night, since artifacts expire.
      - name: Keep the baseline
        if: ${{ !cancelled() && steps.fetch.outcome == 'success' && hashFiles('out/baseline/run.json') != '' }}
        uses: actions/upload-artifact@v4
        with:
          name: baseline
          path: out/baseline
          overwrite: true

  deep-check:
    runs-on: ubuntu-24.04
    container: debian:12
    timeout-minutes: 180
    steps:
      - uses: actions/checkout@v4
      - run: scripts/deep-check
